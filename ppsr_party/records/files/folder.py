"""A folder of files, one for each table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from ppsr_party.records.faults import Faults
from ppsr_party.records.files.delimited import Delimited
from ppsr_party.records.files.errors import listing, naming_os_errors
from ppsr_party.records.files.json_lines import JsonLines
from ppsr_party.records.files.options import Options
from ppsr_party.records.files.sources import Source
from ppsr_party.records.tables import BadField, Row, Table

FORMATS: dict[str, type[Source]] = {".csv": Delimited, ".tsv": Delimited, ".jsonl": JsonLines}
# This lies in a folder while an export swaps its files.
UNFINISHED = ".export-unfinished"
_DATA_SUFFIXES = {*FORMATS, ".json", ".ndjson", ".txt", ".xls", ".xlsx", ".ods", ".gz", ".parquet"}


@dataclass(frozen=True)
class Contents:
    # Every file that claims to be a table's, by its name.
    claims: dict[str, list[Path]]
    # Files that look like data, and are no table's.
    strays: list[Path]


def contents_of(folder: Path, tables: Sequence[Table]) -> Contents:
    contents = Contents({table.name: [] for table in tables}, [])
    with naming_os_errors(folder):
        for path in sorted(folder.iterdir()):
            name, suffix = path.stem.lower(), path.suffix.lower()
            if name in contents.claims and suffix in FORMATS:
                contents.claims[name].append(path)
            elif suffix in _DATA_SUFFIXES and not name.startswith((".", "~$")):
                contents.strays.append(path)
    return contents


def sources_in(folder: Path, tables: Sequence[Table], options: Options) -> list[Source]:
    """In the order of `tables`. There is at least one."""
    if folder.is_file():
        raise CommandError(f"{folder} is a file. Name the folder that holds it.")
    contents = contents_of(folder, tables)
    if (folder / UNFINISHED).exists():
        raise CommandError(f"An export to {folder} did not finish. Export again.")
    sources = []
    for table in tables:
        paths = contents.claims[table.name]
        if len(paths) > 1:
            names = " and ".join(path.name for path in paths)
            raise CommandError(f"{folder} has {names}. Keep one file for {table.name}.")
        sources += [FORMATS[path.suffix.lower()](path, table, options) for path in paths]
    if not sources:
        others = ", ".join(path.name for path in contents.strays[:10])
        raise CommandError(
            f"{folder} has no file named {', '.join(contents.claims)} "
            f"that ends in {', '.join(FORMATS)}." + (others and f" It has {others}.")
        )
    return sources


def read_folder(folder: Path, tables: Sequence[Table]) -> dict[str, list[Row]]:
    """Each table's clean rows, one for each key, without a database. References hold public ids."""
    found: dict[str, dict[Hashable, Row]] = {table.name: {} for table in tables}
    faults = Faults()
    for source in sources_in(folder, tables, Options()):
        table, rows = source.table, found[source.table.name]
        holders: dict[str, Hashable] = {}
        for line, record in source.records():
            try:
                row = table.clean(record)
                _check_references(row, table, found)
                key = table.key_of(row)
                if table.unique and holders.setdefault(row[table.unique], key) != key:
                    raise table.clash()
                rows[key] = table.merged(rows[key], row) if key in rows else row
            except BadField as error:
                faults.add(str(source.path), line, error.field, str(error))
    if faults.count:
        raise CommandError(listing(faults))
    return {name: list(rows.values()) for name, rows in found.items()}


def _check_references(row: Row, table: Table, found: dict[str, Any]) -> None:
    for field, target in table.references:
        if not target.created_on_mention and row[field.column] not in found[target.name]:
            raise field.unknown(row[field.column])
