"""What an operator has put on PPSR's tables, such as grants and indexes, which a restore drops."""

from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from ppsr_party.backups import database

# Each query gives statements, each after the name of the table or sequence that it is about.
_OF_ACCESS = [
    """
    SELECT attached::regclass::text, format(
        'GRANT %s%s ON %s TO %s%s', privilege_type, columns, attached::regclass,
        CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END
    )
    FROM (
        SELECT oid, relacl, '' FROM pg_class
        UNION ALL
        SELECT attrelid, attacl, format(' (%I)', attname) FROM pg_attribute WHERE NOT attisdropped
    ) AS lists (attached, list, columns), aclexplode(list) WHERE grantee <> grantor
    """,
    """
    SELECT oid::regclass::text, format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', oid::regclass)
    FROM pg_class WHERE relrowsecurity
    """,
    """
    SELECT tablename::text, format(
        'CREATE POLICY %I ON %I AS %s FOR %s TO %s%s%s', policyname, tablename, permissive, cmd,
        (SELECT string_agg(quote_ident(name), ', ') FROM unnest(roles) AS name),
        ' USING (' || qual || ')', ' WITH CHECK (' || with_check || ')'
    ) FROM pg_policies WHERE schemaname = current_schema()
    """,
]
# PPSR has its own of these kinds.
_OF_STRUCTURE = [
    """
    SELECT indrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indexrelid NOT IN (SELECT conindid FROM pg_constraint)
    """,
    """
    SELECT conrelid::regclass::text, format(
        'ALTER TABLE %s ADD CONSTRAINT %I %s',
        conrelid::regclass, conname, pg_get_constraintdef(oid)
    ) FROM pg_constraint
    """,
    "SELECT tgrelid::regclass::text, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal",
]


class Additions:
    """Made before the tables are dropped."""

    def __init__(self) -> None:
        self._access, self._structure = _present(_OF_ACCESS), _present(_OF_STRUCTURE)
        executor = MigrationExecutor(connection)
        self._was_migrated = not executor.migration_plan(executor.loader.graph.leaf_nodes())

    def make_again(self) -> list[str]:
        """Runs the statements for what is missing now, and returns those that it could not."""
        wanted = self._access - _present(_OF_ACCESS)
        left = self._structure - _present(_OF_STRUCTURE)
        # Otherwise they may be ones that PPSR itself has since given up.
        if self._was_migrated:
            wanted, left = wanted | left, set()
        return sorted(left) + [each for each in sorted(wanted) if not _succeeds(each)]


def _present(queries: list[str]) -> set[str]:
    own = {*database.tables(), *database.sequence_names()}
    return {
        statement for query in queries for name, statement in database.run(query) if name in own
    }


def _succeeds(statement: str) -> bool:
    try:
        with transaction.atomic():
            # A table cannot be altered while checks of its rows are pending.
            database.run("SET CONSTRAINTS ALL IMMEDIATE")
            database.run(statement)
    except DatabaseError:
        return False
    return True
