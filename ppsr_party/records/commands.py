"""`load` and `export`, for whichever tables a party has."""

import codecs
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from ppsr_party.records.files import exporting, loading
from ppsr_party.records.files.errors import counted
from ppsr_party.records.files.folder import contents_of, sources_in
from ppsr_party.records.files.options import Options, Rename
from ppsr_party.records.progress import progress_bars
from ppsr_party.records.tables import Table


class TablesCommand(BaseCommand):
    # In an order in which no table refers to a later one.
    tables: Sequence[Table]

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", metavar="DIR", type=Path)

    def scoped(self, table: Table, options: dict[str, Any]) -> Table:
        return table


class LoadCommand(TablesCommand):
    help = (
        "Creates or updates records from the CSV, TSV or JSONL files in a folder, all or nothing."
    )
    # Files that `export` writes and that hold no records.
    reports: Sequence[str] = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--dry-run", action="store_true", help="check and count, store nothing")
        parser.add_argument(
            "--map",
            type=self.rename,
            action="append",
            default=[],
            metavar="[TABLE:]FROM=TO",
            help="read the column FROM as TO, or drop it if TO is empty (may be repeated)",
        )
        parser.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark")
        parser.add_argument("--dates", choices=["dmy", "mdy"], help="the order in 01/02/2024")
        parser.add_argument(
            "--encoding", type=_encoding, help="for files not in UTF-8, UTF-16 or Windows-1252"
        )

    def rename(self, text: str) -> Rename:
        old, _, new = text.rpartition("=")
        table, colon, column = old.partition(":")
        if not (colon and table in [each.name for each in self.tables]):
            table, column = "", old
        if not column.strip():
            raise ArgumentTypeError("write FROM=TO to rename a column, or FROM= to drop it")
        return Rename(column.strip(), new.strip(), table)

    def handle(self, *args: Any, **options: Any) -> None:
        folder, dry_run = options["folder"], options["dry_run"]
        reading = Options(options["map"], options["decimal"], options["dates"], options["encoding"])
        sources = sources_in(folder, self.tables, reading)
        for source in sources:
            source.table = self.scoped(source.table, options)
        with progress_bars() as bars:
            outcomes = loading.load(sources, bars, dry_run=dry_run)
        for source, outcome in zip(sources, outcomes, strict=True):
            self.stdout.write(loading.summary(source, outcome))
        for path in contents_of(folder, self.tables).strays:
            if path.name not in self.reports:
                self.stdout.write(f"{path.name}: not loaded, as no table's file has that name")
        if dry_run:
            self.stdout.write("This was a dry run. Nothing was stored.")


class ExportCommand(TablesCommand):
    help = "Writes every record to CSV files in a folder, as of one moment."

    def reports(self) -> dict[str, exporting.Sheet]:
        return {}

    def handle(self, *args: Any, **options: Any) -> None:
        tables = [self.scoped(table, options) for table in self.tables]
        with progress_bars() as bars:
            counts = exporting.export(options["folder"], tables, self.reports(), bars)
        for name, count in counts.items():
            self.stdout.write(f"{name}: {counted(count, 'row')}")


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ArgumentTypeError(f"{name} is not an encoding, as cp1251 or shift_jis is") from None
