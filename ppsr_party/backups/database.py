"""The party's tables as PostgreSQL has them, which may be older or newer than the code."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from ppsr_party.api import sealing

MIGRATIONS = MigrationRecorder.Migration._meta.db_table
_OWNERS = {"recommender": "a recommender", "osn_provider": "a provider", "federation_hub": "a hub"}
_COLUMNS = """
    SELECT table_name::text, array_agg(column_name::text ORDER BY ordinal_position)
    FROM information_schema.columns
    WHERE table_schema = current_schema() AND table_name ^@ ANY(%s) AND is_generated = 'NEVER'
    GROUP BY table_name ORDER BY table_name
"""
_SEQUENCES = """
    SELECT sequencename::text, last_value FROM pg_sequences
    WHERE schemaname = current_schema() AND sequencename ^@ ANY(%s) AND last_value IS NOT NULL
"""


def run(statement: str, *parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []


def quoted(*names: str) -> str:
    return ", ".join(map(connection.ops.quote_name, names))


def tables() -> dict[str, list[str]]:
    """With the columns that can be written. Tables that are not PPSR's are left alone."""
    return dict(run(_COLUMNS, _prefixes()))


def sequences() -> dict[str, int]:
    return dict(run(_SEQUENCES, _prefixes()))


def migrations() -> list[tuple[str, str]]:
    return sorted(MigrationRecorder(connection).applied_migrations())


def sealed_values() -> Iterator[tuple[str, str, bytes]]:
    """Each with its table and column."""
    for table, columns in tables().items():
        for column in columns:
            if column.startswith(sealing.COLUMN_PREFIX):
                for (value,) in run(f"SELECT DISTINCT {quoted(column)} FROM {quoted(table)}"):
                    yield table, column, bytes(value)


def require_own() -> None:
    for app in _OWNERS.keys() & {app for app, _ in migrations()} - apps.app_configs.keys():
        raise ImproperlyConfigured(
            f"DATABASE_URL is the database of {_OWNERS[app]}, and this command runs as the "
            f"{settings.PPSR_PARTY}. Put `provider` or `hub` after `ppsr` to run it as one of them."
        )


def require_secret() -> None:
    """Raises unless every stored key opens under PPSR_KEY_SECRET."""
    for _, _, value in sealed_values():
        sealing.reseal(value, settings.PPSR_KEY_SECRET)


def _prefixes() -> list[str]:
    return [f"{label}_" for label in ("django", *apps.app_configs)]
