"""Clearing up after a test whose transactions really commit."""

from django.db import connection, connections

# `migrate` fills these, and filling them again would take longer than most tests do.
_KEPT = {"auth_permission", "django_content_type"}
_WRITTEN = "SELECT name FROM unnest(%s::text[]) AS name WHERE pg_relation_size(name) > 0"


def empty_database():
    """Truncating costs the same for an empty table, so only those that were written are named."""
    # A new connection has none of the test's locks, settings or open transactions.
    connections.close_all()
    tables = set(connection.introspection.django_table_names(only_existing=True)) - _KEPT
    with connection.cursor() as cursor:
        cursor.execute(_WRITTEN, [list(tables)])
        if written := [name for (name,) in cursor.fetchall()]:
            cursor.execute(f"TRUNCATE {', '.join(written)} CASCADE")
