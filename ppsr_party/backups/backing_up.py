"""Writing a backup, while the party goes on serving."""

from pathlib import Path

from django.conf import settings
from django.contrib.sessions.models import Session
from django.core.management.base import CommandError
from django.db import connection
from django.utils import timezone

from ppsr_party.api import sealing
from ppsr_party.backups import archive, database
from ppsr_party.backups.database import quoted
from ppsr_party.records import revisions
from ppsr_party.records.models import Transfer, TransferChunk
from ppsr_party.records.progress import progress_bars

# A session's key would let a reader of the file into the admin.
_LEFT_OUT = {database.MIGRATIONS, Session._meta.db_table}
# The console's uploads and exports last a day, and copy what the other tables hold.
_LEFT_OUT |= {Transfer._meta.db_table, TransferChunk._meta.db_table}


def back_up(path: Path) -> None:
    database.require_own()
    if not database.migrations():
        raise CommandError("The database is empty, so there is nothing to back up.")
    with archive.creating(path) as file, revisions.snapshot(), progress_bars() as bars:
        database.require_secret()
        manifest = archive.Manifest(
            format=archive.FORMAT,
            party=settings.PPSR_PARTY,
            made_at=timezone.now(),
            migrations=database.migrations(),
            tables={
                name: each for name, each in database.tables().items() if name not in _LEFT_OUT
            },
            sequences=database.sequences(),
            secret_check=sealing.seal(b"", "backup"),
        )
        file.write_manifest(manifest)
        for table, columns in bars.track(manifest.tables.items(), description="Backing up"):
            with (
                file.write_rows(table) as rows,
                connection.cursor() as cursor,
                cursor.copy(f"COPY {quoted(table)} ({quoted(*columns)}) TO STDOUT") as copy,
            ):
                rows.writelines(copy)
