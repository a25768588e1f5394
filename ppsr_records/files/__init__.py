"""Records in files."""

import csv
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ppsr_records import limits
from ppsr_records.tables import Row, Table


def read_ids(path: Path, *, header: str) -> list[str]:
    lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    return lines[1:] if lines[:1] == [header] else lines


def write_csv(path: Path | None, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") if path else nullcontext(sys.stdout) as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(rows)


def read_folder(folder: Path, tables: Sequence[Table]) -> dict[str, list[Row]]:
    """Each table's clean rows, one for each key, without a database. References hold public ids."""
    csv.field_size_limit(limits.FIELD_CHARACTERS)
    found: dict[str, list[Row]] = {}
    for table in tables:
        rows: dict[tuple[Any, ...], Row] = {}
        if (path := folder / f"{table.name}.csv").exists():
            with path.open(newline="", encoding="utf-8-sig") as file:
                for row in map(table.clean, csv.DictReader(file)):
                    rows[tuple(row[key.column] for key in table.keys)] = row
        found[table.name] = list(rows.values())
    return found
