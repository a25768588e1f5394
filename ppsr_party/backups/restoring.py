"""Replacing the database with a backup, in one transaction: a failure leaves it as it was.

First come the reasons to refuse that can be known before anything is touched.
"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.core.management.base import CommandError
from django.db import InternalError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Min

from ppsr_party.api import sealing
from ppsr_party.backups import archive, carrying, database, folder
from ppsr_party.backups.additions import Additions
from ppsr_party.backups.archive import Archive, Manifest
from ppsr_party.backups.backing_up import LEFT_OUT
from ppsr_party.backups.database import quoted, run
from ppsr_party.privacy import audit_log, removals
from ppsr_party.privacy.models import AuditEntry, Removal
from ppsr_party.records import revisions
from ppsr_party.records.models import Revision
from ppsr_party.records.progress import progress_bars

# A process that has just been stopped takes a moment to leave the server's list.
LEAVING_SECONDS = 3
# `migrate` and beat fill these by themselves.
_BOOKKEEPING = {
    "auth_permission",
    "console_hourlycount",
    "django_content_type",
    "ppsr_backups_carryoverfile",
    "ppsr_backups_carryoverstate",
    "recommender_schedule",
}
_OTHER_CONNECTIONS = """
    SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
        AND backend_type = 'client backend'
        AND (application_name = current_setting('application_name') OR application_name ^@ 'ppsr ')
"""


@dataclass(frozen=True)
class Outcome:
    # Erasures and withdrawals since the backup that have been made again.
    repeated: int
    # Those of release 0.1.0, which logged only their number.
    undone: int
    # The statements for the operator's own additions that could not be made again.
    not_kept: list[str]


def require_fitting(file: Archive, *, is_carry_over: bool = False) -> None:
    manifest = file.manifest
    if manifest.party != settings.PPSR_PARTY:
        raise CommandError(
            f"{file.path} is a backup of the {manifest.party}, "
            f"and not of the {settings.PPSR_PARTY}."
        )
    if not database.are_known(manifest.migrations):
        raise CommandError(f"{file.path} is from a newer PPSR. Upgrade, then restore it.")
    if manifest.is_carry_over != is_carry_over:
        made_by = "`backup --carry-over`" if is_carry_over else "`backup` without --carry-over"
        raise CommandError(f"In the place of {file.path}, give a file from {made_by}.")


def carry_over_file(path: Path) -> Archive:
    """Reads the file whole, and refuses anything but a carry-over file of this party."""
    file = archive.verified(path)
    require_fitting(file, is_carry_over=True)
    return file


def carry_over_files_in(directory: Path) -> list[Archive]:
    """Those that may hold something that the database lacks."""
    known = folder.known_names()
    paths = [path for path in folder.files_in(directory) if path.name not in known]
    try:
        return [carry_over_file(path) for path in paths]
    except CommandError as error:
        raise CommandError(
            f"{error} It may hold erasures that came after the backup. To restore without them, "
            "take it out of its folder or add --no-carry-over."
        ) from None


def require_empty() -> None:
    filled = [
        table
        for table in database.tables().keys() - _BOOKKEEPING
        if database.run(f"SELECT 1 FROM {database.quoted(table)} LIMIT 1")
    ]
    if filled:
        raise CommandError(
            f"The database has rows in {', '.join(sorted(filled))}. "
            "Add --replace to delete everything in it and restore the backup."
        )


def require_alone() -> None:
    """Running processes would serve from their memory, and finish jobs on the old data."""
    deadline = time.monotonic() + LEAVING_SECONDS
    while database.run(_OTHER_CONNECTIONS):
        if time.monotonic() > deadline:
            raise CommandError(
                f"Other processes of the {settings.PPSR_PARTY} are using its database. "
                "Stop its web servers, workers and commands first."
            )
        time.sleep(0.1)


_FOREIGN_KEYS = """
    SELECT conrelid::regclass::text, conname::text, pg_get_constraintdef(oid) FROM pg_constraint
    WHERE contype = 'f' AND conrelid::regclass::text = ANY(%s)
"""


@transaction.atomic
def restore(file: Archive, carry_overs: Sequence[Archive]) -> Outcome:
    """Puts the backup in the database's place, and then does again what is carried over."""
    known_files = folder.known_names() | {each.path.name for each in carry_overs}
    undone = _unnamed_erasures_since(file.manifest)
    sequences = database.sequences()
    old_revisions = revisions.current() if _exists(Revision._meta.db_table) else Counter()
    additions = Additions()
    carrying.set_aside()

    _drop_tables()
    # The tables are made as they were then, and migrated once they hold the rows.
    MigrationExecutor(connection).migrate(database.latest_of(file.manifest.migrations))
    _fill(file)
    _reseal(database.tables())
    ContentType.objects.clear_cache()
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    run(f"ANALYZE {quoted(*database.tables())}")

    # No number that a cache may hold comes to mean other data.
    revisions.raise_above(old_revisions)
    _raise_sequences(sequences)
    for each in carry_overs:
        _raise_sequences(each.manifest.sequences)
    _reseal(carrying.complete(carry_overs))
    # Erasing an account deletes its charges, so those that were made afterwards come in last.
    repeated = removals.repeat(_removals_since_backup())
    carrying.apply()
    folder.mark_known(known_files)
    carrying.restored.send(None)
    audit_log.record("restored", backup_made_at=file.manifest.made_at.isoformat())
    return Outcome(repeated, undone, additions.make_again())


def _exists(table: str) -> bool:
    return table in database.tables() and table in connection.introspection.table_names()


def _drop_tables() -> None:
    try:
        run(f"DROP TABLE IF EXISTS {quoted(database.MIGRATIONS, *database.tables())}")
    except InternalError as error:
        details = " ".join(str(error).partition("DETAIL:")[2].partition("HINT:")[0].split())
        raise CommandError(
            "Views or keys of your own depend on PPSR's tables. Drop them, and make them again "
            f"after the restore. PostgreSQL says: {details}."
        ) from None


def _fill(file: Archive) -> None:
    made, saved = database.tables(), file.manifest.tables
    if any(set(made[table]) != set(saved.get(table, ())) for table in made.keys() - LEFT_OUT):
        raise CommandError("This backup's tables are not those of any version of this PPSR.")
    # Checking a foreign key once is much faster than checking it for each row.
    foreign_keys = run(_FOREIGN_KEYS, list(made))
    for table, name, _ in foreign_keys:
        run(f"ALTER TABLE {table} DROP CONSTRAINT {quoted(name)}")
    with progress_bars() as bars:
        for table, pieces in bars.track(file.tables(), len(saved), description="Restoring"):
            # Release 0.1.0 also saved an operator's tables, if their names were like its own.
            if table in made:
                # What a trigger did about these rows is in the backup already.
                run(f"ALTER TABLE {quoted(table)} DISABLE TRIGGER USER")
                database.copy_in(table, saved[table], pieces)
                run(f"ALTER TABLE {quoted(table)} ENABLE TRIGGER USER")
    for table, name, definition in foreign_keys:
        run(f"ALTER TABLE {table} ADD CONSTRAINT {quoted(name)} {definition}")
    _raise_sequences(file.manifest.sequences)


def _reseal(tables: Mapping[str, Sequence[str]]) -> None:
    for table, column, value in list(database.sealed_values(tables)):
        statement = f"UPDATE {quoted(table)} SET {quoted(column)} = %s WHERE {quoted(column)} = %s"
        run(statement, _resealed(value), value)


def _resealed(value: bytes) -> bytes:
    for secret in archive.known_secrets():
        with suppress(ImproperlyConfigured):
            return sealing.reseal(value, secret)
    raise CommandError(
        "The database's record of erasures and spent budgets is sealed under a secret that is "
        f"neither PPSR_KEY_SECRET nor {archive.OLD_SECRET}."
    )


def _raise_sequences(values: dict[str, int]) -> None:
    now = database.sequences()
    for name, value in values.items():
        run("SELECT setval(to_regclass(%s), %s)", name, max(value, now.get(name, 0)))


def _removals_since_backup() -> list[Removal]:
    """Those that the backup lacks. Times cannot tell, as one may commit while a backup is made."""
    table = Removal._meta.db_table
    query = f"""
        SELECT * FROM carried_{table} AS carried
        WHERE NOT EXISTS (SELECT FROM {table} WHERE id = carried.id)
    """
    return list(Removal.objects.raw(query))


def _unnamed_erasures_since(manifest: Manifest) -> int:
    if manifest.format > 1 or not _exists(AuditEntry._meta.db_table):
        return 0
    since = AuditEntry.objects.filter(at__gt=manifest.made_at)
    if _exists(Removal._meta.db_table) and (first := Removal.objects.aggregate(at=Min("at"))["at"]):
        since = since.filter(at__lt=first)
    entries = since.filter(event__in=["erased", "consent withdrawn"])
    return sum(details.get("people", 1) for details in entries.values_list("details", flat=True))
