"""The party's tables as PostgreSQL has them, which may be older or newer than the code."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from ppsr_party.api import sealing

MIGRATIONS = MigrationRecorder.Migration._meta.db_table
_OWNERS = {"recommender": "a recommender", "osn_provider": "a provider", "federation_hub": "a hub"}
_SEQUENCES = """
    SELECT objid::regclass::text, pg_sequence_last_value(objid) FROM pg_depend
    JOIN pg_sequence ON seqrelid = objid AND classid = 'pg_class'::regclass
    WHERE refobjid::regclass::text = ANY(%s) AND refclassid = 'pg_class'::regclass
"""


def run(statement: str, *parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []


def quoted(*names: str) -> str:
    return ", ".join(map(connection.ops.quote_name, names))


def tables() -> dict[str, list[str]]:
    """With the columns that can be written. An operator's own tables and views are left alone."""
    return tables_after(frozenset(migrations()))


@cache
def tables_after(applied: frozenset[tuple[str, str]]) -> dict[str, list[str]]:
    """The tables and columns that these migrations make."""
    state = MigrationLoader(None).project_state(latest_of(applied))
    return {
        model._meta.db_table: [
            str(field.column) for field in model._meta.local_concrete_fields if not field.generated
        ]
        for model in state.apps.get_models(include_auto_created=True)
        if model._meta.managed and not model._meta.proxy
    }


def latest_of(applied: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """The last of these migrations in each app."""
    graph = MigrationLoader(None).graph
    in_order = (each for leaf in graph.leaf_nodes() for each in graph.forwards_plan(leaf))
    # A plan passes through the earlier migrations of other apps, so repeats must not count.
    latest = {app: (app, name) for app, name in dict.fromkeys(in_order) if (app, name) in applied}
    return list(latest.values())


def are_known(applied: Collection[tuple[str, str]]) -> bool:
    return set(applied) <= MigrationLoader(None).disk_migrations.keys()


def sequences() -> dict[str, int]:
    return {name: value for name, value in run(_SEQUENCES, list(tables())) if value is not None}


def sequence_names() -> list[str]:
    return [name for name, _ in run(_SEQUENCES, list(tables()))]


def columns_of(query: str) -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM ({query}) AS asked LIMIT 0")
        return [column.name for column in cursor.description]


def copy_out(query: str) -> Generator[memoryview, None, None]:
    with connection.cursor() as cursor, cursor.copy(f"COPY ({query}) TO STDOUT") as copy:
        yield from copy


def copy_in(table: str, columns: Sequence[str], pieces: Iterable[bytes]) -> None:
    statement = f"COPY {quoted(table)} ({quoted(*columns)}) FROM STDIN"
    with connection.cursor() as cursor, cursor.copy(statement) as copy:
        for piece in pieces:
            copy.write(piece)


def migrations() -> list[tuple[str, str]]:
    return sorted(MigrationRecorder(connection).applied_migrations())


def sealed_values(among: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str, bytes]]:
    """Each with its table and column."""
    for table, columns in among.items():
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


def require_known() -> None:
    """This code could not tell which tables a newer one has made."""
    if not are_known([each for each in migrations() if each[0] in apps.app_configs]):
        raise ImproperlyConfigured(
            "The database is of a newer PPSR. Upgrade, or point DATABASE_URL at an empty database."
        )


def require_secret() -> None:
    """Raises unless every stored key opens under PPSR_KEY_SECRET."""
    for _, _, value in sealed_values(tables()):
        sealing.reseal(value, settings.PPSR_KEY_SECRET)
