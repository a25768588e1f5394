"""`backup` and `restore` in this process, and what a database holds."""

import io
import os
from unittest import mock

from django.core.management import call_command
from django.db import connection


def run(*arguments, **env):
    """With no home, so that a stack that the developer has running is left alone."""
    output = io.StringIO()
    with mock.patch.dict(os.environ, PPSR_HOME="/nonexistent", **env):
        call_command(*map(str, arguments), stdout=output)
    return output.getvalue()


def everything():
    with connection.cursor() as cursor:
        found = {}
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT to_jsonb(row)::text FROM {table} AS row ORDER BY 1")
            found[table] = cursor.fetchall()
        return found
