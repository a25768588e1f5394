"""The two statements that write clean rows. A column that a row leaves out keeps its value."""

from typing import Any

import msgspec
from django.db import connection

from ppsr_party.records.tables import Row, Table


def upsert(table: Table, rows: list[Row], revision: int | None) -> tuple[int, int]:
    """Writes rows with distinct keys. Returns how many were created and how many changed."""
    statements = _Statements(table)
    defaults = {
        column: table.model._meta.get_field(column).get_default()  # type: ignore[union-attr]
        for column in statements.values
    }
    parameters = {"rows": _json(rows), "defaults": _json(defaults), "revision": revision}
    with connection.cursor() as cursor:
        cursor.execute(statements.insert(), parameters)
        created = cursor.rowcount
        if created == len(rows) or not statements.values:
            return created, 0
        cursor.execute(statements.update(), parameters)
        return created, cursor.rowcount


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


class _Statements:
    """Both take their locks in key order, so that overlapping batches wait and never deadlock."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.name = table.model._meta.db_table
        self.keys = [*table.scope, *(field.column for field in table.keys)]
        self.extras = [extra.column for extra in table.extras]
        plain = [field.column for field in table.fields if not field.key]
        self.values = [*plain, *table.derived, *self.extras]
        self.sent = f"jsonb_populate_recordset(NULL::{self.name}, %(rows)s::jsonb) AS sent"

    def _merged(self, column: str) -> str:
        if column not in self.extras:
            return f'COALESCE(sent."{column}", old."{column}")'
        removed = f"""SELECT key FROM jsonb_each(sent."{column}") WHERE value = 'null'"""
        return f"""(old."{column}" || COALESCE(sent."{column}", '{{}}')) - ARRAY({removed})"""

    def insert(self) -> str:
        columns = {key: f'sent."{key}"' for key in self.keys}
        order = ", ".join(columns.values())
        columns |= {column: self._merged(column) for column in self.values}
        if self.table.stamped:
            columns["revision"] = "%(revision)s"
        return f"""
            INSERT INTO {self.name} ({_quoted(list(columns))})
            SELECT {", ".join(columns.values())}
            FROM {self.sent}, jsonb_populate_record(NULL::{self.name}, %(defaults)s::jsonb) AS old
            ORDER BY {order}
            ON CONFLICT ({_quoted(self.keys)}) DO NOTHING
        """

    def update(self) -> str:
        merged = ", ".join(map(self._merged, self.values))
        stamp = ", revision = %(revision)s" if self.table.stamped else ""
        return f"""
            WITH changed (id, {_quoted(self.values)}) AS (
                SELECT old.id, {merged}
                FROM {self.sent} JOIN {self.name} AS old USING ({_quoted(self.keys)})
                WHERE ({merged}) IS DISTINCT FROM ({_quoted(self.values, "old.")})
                ORDER BY {_quoted(self.keys, "old.")}
                FOR NO KEY UPDATE OF old
            )
            UPDATE {self.name} AS target
            SET ({_quoted(self.values)}) = ROW({_quoted(self.values, "changed.")}){stamp}
            FROM changed WHERE target.id = changed.id
        """


def _quoted(columns: list[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)
