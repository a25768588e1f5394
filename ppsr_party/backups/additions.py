"""The grants and indexes that an operator has put on PPSR's tables, which a restore drops."""

from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from ppsr_party.backups import database

_GRANTS = """
    SELECT format(
        'GRANT %%s%%s ON %%s TO %%s%%s', privilege_type, columns, attached::regclass,
        CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END
    )
    FROM (
        SELECT oid, relacl, '' FROM pg_class
        UNION ALL
        SELECT attrelid, attacl, format(' (%%I)', attname) FROM pg_attribute WHERE NOT attisdropped
    ) AS lists (attached, list, columns), aclexplode(list)
    WHERE attached::regclass::text = ANY(%s) AND grantee <> grantor
"""
_INDEXES = """
    SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid::regclass::text = ANY(%s)
"""


def present() -> set[str]:
    """The statements that would make all the tables' grants and indexes, PPSR's own among them."""
    tables = list(database.tables())
    return {each for query in (_GRANTS, _INDEXES) for (each,) in database.run(query, tables)}


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def make_again(earlier: set[str], *, was_migrated: bool) -> list[str]:
    """Runs those of the statements that are missing now, and returns those that it could not.

    An index of a database that was not migrated may be one that PPSR has since given up.
    """
    left = []
    for statement in sorted(earlier - present()):
        is_made = (was_migrated or statement.startswith("GRANT")) and _succeeds(statement)
        if not is_made:
            left.append(statement)
    return left


def _succeeds(statement: str) -> bool:
    try:
        with transaction.atomic():
            # A table cannot be indexed while checks of its rows are pending.
            database.run("SET CONSTRAINTS ALL IMMEDIATE")
            database.run(statement)
    except DatabaseError:
        return False
    return True
