"""Writes a party's tables to a folder, as `load` reads them back."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypeVar

from django.core.management.base import CommandError
from django.db.models import Func, Max, TextField
from django.db.models.functions import Cast, Length

from ppsr_party.records import limits, revisions
from ppsr_party.records.files import cells
from ppsr_party.records.files.columns import Naming
from ppsr_party.records.files.errors import naming_os_errors
from ppsr_party.records.files.folder import UNFINISHED, claims_in
from ppsr_party.records.files.loading import Progress
from ppsr_party.records.files.writing import move_into, private_file, staging_in, write_durably
from ppsr_party.records.kinds import Kind
from ppsr_party.records.tables import Record, Table

CHUNK_ROWS = 2000
# A table whose attributes have more names, or fill more of a row, is written as JSON Lines.
CSV_NAMES = limits.FIELDS_PER_RECORD - 50
CSV_CHARACTERS = limits.FIELD_CHARACTERS

Row = TypeVar("Row")


@dataclass(frozen=True)
class Sheet:
    headings: Sequence[str]
    # Cells, ready to write. They are read inside the export's snapshot.
    rows: Iterable[Sequence[str]]


def export(
    folder: Path, tables: Sequence[Table], reports: Mapping[str, Sheet], progress: Progress
) -> dict[str, int]:
    """Every file is written, rows or none, so that no older one stays. Returns their row counts."""
    with naming_os_errors(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    counts: dict[str, int] = {}

    def counted(name: str, rows: Iterable[Row]) -> Iterator[Row]:
        counts[name] = 0
        progress("Exporting", (len(counts) - 1) / (len(tables) + len(reports)))
        for row in rows:
            counts[name] += 1
            yield row

    with staging_in(folder) as staging:
        with revisions.snapshot():
            for table in tables:
                kinds = _columns(table)
                name = f"{table.name}.{'csv' if kinds else 'jsonl'}"
                _refuse_rivals(folder, table, name)
                records = counted(name, _records(table))
                if kinds:
                    write_durably(staging / name, _csv_rows(table, kinds, records))
                else:
                    _write_json_lines(staging / name, table, records)
            for name, sheet in reports.items():
                write_durably(staging / name, chain([sheet.headings], counted(name, sheet.rows)))
        (folder / UNFINISHED).touch()
        for name in counts:
            move_into(folder, staging / name)
        (folder / UNFINISHED).unlink()
    progress("Exporting", 1)
    return counts


def _refuse_rivals(folder: Path, table: Table, name: str) -> None:
    for path in claims_in(folder, [table.name])[0][table.name]:
        if path.name != name:
            raise CommandError(
                f"{path} would lie beside the new {name}. Move it, or use another folder."
            )


def _columns(table: Table) -> dict[str, Kind] | None:
    """None if the records do not fit a CSV file that `load` would accept."""
    stored = table.matching({})
    kinds = {field.name: field.kind for field in table.fields}
    for extra in table.extras:
        keys = Func(extra.column, function="jsonb_object_keys", output_field=TextField())
        names = stored.annotate(name=keys).values_list("name", flat=True).distinct()
        kinds |= dict.fromkeys(sorted(names[:CSV_NAMES]), extra.kind)
        longest = Max(Length(Cast(extra.column, TextField())), default=0)
        if len(kinds) >= CSV_NAMES or stored.aggregate(size=longest)["size"] > CSV_CHARACTERS:
            return None
    return kinds


def _records(table: Table) -> Iterator[Record]:
    selected = table.select(table.matching({})).order_by(*table.export_order)
    return table.records(selected.iterator(CHUNK_ROWS))


def _csv_rows(
    table: Table, kinds: Mapping[str, Kind], records: Iterable[Record]
) -> Iterator[list[str]]:
    yield list(map(Naming(table).heading, kinds))
    writers = [(name, cells.writer(name, kind)) for name, kind in kinds.items()]
    for record in records:
        yield [write(record.get(name)) for name, write in writers]


def _write_json_lines(path: Path, table: Table, records: Iterable[Record]) -> None:
    """A record that is too large for one line goes on several, which `load` merges."""
    heading = Naming(table).heading
    with private_file(path) as file:
        for record in records:
            key = {field.name: record.pop(field.name) for field in table.keys}
            parts, size = [dict(key)], 0
            for name, value in record.items():
                if len(parts[-1]) == limits.FIELDS_PER_RECORD or size > CSV_CHARACTERS:
                    parts, size = [*parts, dict(key)], 0
                parts[-1][heading(name, is_key=True)] = value
                size += len(json.dumps(value, ensure_ascii=False))
            file.writelines(json.dumps(part, ensure_ascii=False) + "\n" for part in parts)
