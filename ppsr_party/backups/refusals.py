"""Every reason not to restore that can be known before anything is touched."""

import os
import time

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import CommandError
from django.db.migrations.loader import MigrationLoader

from ppsr_party.api import sealing
from ppsr_party.backups import database
from ppsr_party.backups.archive import Manifest

OLD_SECRET = "PPSR_OLD_KEY_SECRET"
# A process that has just been stopped takes a moment to leave the server's list.
LEAVING_SECONDS = 3
# `migrate` and beat fill these by themselves.
_BOOKKEEPING = {
    database.MIGRATIONS,
    "auth_permission",
    "django_content_type",
    "recommender_schedule",
}
_OTHER_CONNECTIONS = """
    SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
        AND backend_type = 'client backend'
        AND application_name = current_setting('application_name')
"""


def require_fitting(manifest: Manifest) -> None:
    if manifest.party != settings.PPSR_PARTY:
        raise CommandError(
            f"This is a backup of the {manifest.party}, and not of the {settings.PPSR_PARTY}."
        )
    if set(manifest.migrations) - MigrationLoader(None).disk_migrations.keys():
        raise CommandError("This backup is from a newer PPSR. Upgrade, then restore it.")
    database.require_own()


def secret_of(manifest: Manifest) -> str:
    """The secret that the backup's keys are sealed under."""
    for secret in filter(None, [settings.PPSR_KEY_SECRET, os.environ.get(OLD_SECRET)]):
        try:
            sealing.reseal(manifest.secret_check, secret)
        except ImproperlyConfigured:
            continue
        return secret
    raise CommandError(
        f"This backup's keys are sealed under another secret. Set {OLD_SECRET} to the "
        "PPSR_KEY_SECRET that was in use when it was made."
    )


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
