"""What a restore must not turn back: erasures, withdrawals, revocations and spent budgets.

It is read into temporary tables, from the database that is being replaced and from carry-over
files. Each app says in its `after_restore.py` what it carries.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.core.management.base import CommandError
from django.db import ProgrammingError, models, transaction
from django.dispatch import Signal
from django.utils.module_loading import autodiscover_modules

from ppsr_party.backups import database
from ppsr_party.backups.archive import Archive
from ppsr_party.backups.database import quoted, run
from ppsr_party.privacy import removals
from ppsr_party.records import revisions

# Sent last, in the restore's transaction.
restored = Signal()


@dataclass(frozen=True)
class _Carried:
    query: str
    # SQL that works the rows into the restored data. `{carried}` stands for their table.
    statements: tuple[str, ...]


_carried: dict[str, _Carried] = {}
_revocations: list[str] = []


def carry(name: str, query: str, *statements: str) -> None:
    _carried[f"carried_{name}"] = _Carried(query, statements)


def carry_rows(model: type[models.Model]) -> None:
    """The model's rows join those of the backup."""
    table = model._meta.db_table
    columns = quoted(*(str(field.column) for field in model._meta.concrete_fields))
    joining = f"INSERT INTO {table} ({columns}) SELECT * FROM {{carried}} ON CONFLICT DO NOTHING"
    carry(table, f"SELECT {columns} FROM {table}", joining)


def carry_revocations(model: type[models.Model]) -> None:
    """For a kind of `Credential`."""
    table = model._meta.db_table
    revoked = f"SELECT digest, revoked_at FROM {table} WHERE revoked_at IS NOT NULL"
    _revocations.append(revoked)
    carry(
        f"revoked_{table}",
        revoked,
        f"UPDATE {table} AS own SET revoked_at = carried.revoked_at"
        " FROM {carried} AS carried WHERE own.digest = carried.digest",
    )


def queries() -> dict[str, str]:
    """By the name of the temporary table that each one fills."""
    autodiscover_modules("after_restore")
    return {table: each.query for table, each in _carried.items()}


def version() -> str:
    """Changes with every erasure, withdrawal and revocation, and is quick to compute."""
    autodiscover_modules("after_restore")
    revoked = sorted(row for query in _revocations for row in run(query))
    return hashlib.sha256(repr([revisions.current()[removals.TOPIC], revoked]).encode()).hexdigest()


def set_aside() -> None:
    """Call this before the tables are dropped."""
    for table, query in queries().items():
        # An empty database, or an older one, has nothing of the kind.
        with suppress(ProgrammingError), transaction.atomic():
            run(f"CREATE TEMP TABLE {table} ON COMMIT DROP AS {query}")


def complete(files: Sequence[Archive]) -> dict[str, list[str]]:
    """Makes the tables that are missing, and adds the files' rows. Returns their columns."""
    for table, query in queries().items():
        run(f"CREATE TEMP TABLE IF NOT EXISTS {table} ON COMMIT DROP AS {query} WITH NO DATA")
    columns = {table: database.columns_of(query) for table, query in queries().items()}
    for file in files:
        # An older file may lack tables, and columns, which are then null.
        saved = file.manifest.tables
        if any(not set(saved[table]) <= set(columns.get(table, ())) for table in saved):
            raise CommandError(
                f"{file.path} is of another version of PPSR. Write it with this one."
            )
        for table, pieces in file.tables():
            database.copy_in(table, saved[table], pieces)
    return columns


def apply() -> None:
    for table, each in _carried.items():
        for statement in each.statements:
            run(statement.format(carried=table))
