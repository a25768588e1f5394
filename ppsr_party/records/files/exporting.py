"""Writes a party's tables to a folder, as `load` reads them back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from django.core.management.base import CommandError
from django.db.models import Func, TextField
from rich.progress import Progress

from ppsr_party.records import revisions
from ppsr_party.records.files import cells
from ppsr_party.records.files.columns import Naming
from ppsr_party.records.files.errors import naming_os_errors
from ppsr_party.records.files.folder import UNFINISHED, contents_of
from ppsr_party.records.files.writing import move_into, staging_in, write_durably
from ppsr_party.records.tables import Table

CHUNK_ROWS = 2000


@dataclass(frozen=True)
class Sheet:
    headings: Sequence[str]
    # Cells, ready to write. They are read inside the export's snapshot.
    rows: Iterable[Sequence[str]]


def export(
    folder: Path, tables: Sequence[Table], reports: Mapping[str, Sheet], bars: Progress
) -> dict[str, int]:
    """Every file is written, rows or none, so that no older one stays. Returns their row counts."""
    with naming_os_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    _refuse_rivals(folder, tables)
    counts: dict[str, int] = {}

    def tracked(name: str, sheet: Sheet) -> Iterator[Sequence[str]]:
        counts[name], bar = 0, bars.add_task(name, total=None)
        for row in sheet.rows:
            counts[name] += 1
            yield row
        bars.update(bar, total=1, completed=1)

    with staging_in(folder) as staging:
        with revisions.snapshot():
            sheets = {f"{table.name}.csv": _sheet(table) for table in tables} | dict(reports)
            for name, sheet in sheets.items():
                write_durably(staging / name, chain([sheet.headings], tracked(name, sheet)))
        (folder / UNFINISHED).touch()
        for name in counts:
            move_into(folder, staging / name)
        (folder / UNFINISHED).unlink()
    return counts


def _refuse_rivals(folder: Path, tables: Sequence[Table]) -> None:
    for name, paths in contents_of(folder, tables).claims.items():
        for path in paths:
            if path.name != f"{name}.csv":
                raise CommandError(
                    f"{path} would lie beside the new {name}.csv. Move it, or use another folder."
                )


def _sheet(table: Table) -> Sheet:
    stored = table.matching({})
    kinds = {field.name: field.kind for field in table.fields}
    for extra in table.extras:
        keys = Func(extra.column, function="jsonb_object_keys", output_field=TextField())
        names = stored.annotate(name=keys).values_list("name", flat=True).distinct()
        kinds |= dict.fromkeys(sorted(names), extra.kind)
    writers = [(name, cells.writer(name, kind)) for name, kind in kinds.items()]
    selected = table.select(stored).order_by(*table.export_order)
    records = table.records(selected.iterator(CHUNK_ROWS))
    rows = ([write(record.get(name)) for name, write in writers] for record in records)
    return Sheet(list(map(Naming(table).heading, kinds)), rows)
