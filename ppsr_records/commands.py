"""`load` and `export`, for whichever tables a party has."""

import csv
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ppsr_records import limits, store
from ppsr_records.faults import BadRecords
from ppsr_records.progress import progress_bars
from ppsr_records.tables import Record, Table


class TablesCommand(BaseCommand):
    # In an order in which no table refers to a later one.
    tables: Sequence[Table]

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", metavar="DIR", type=Path)

    def scoped(self, table: Table, options: dict[str, Any]) -> Table:
        return table


class LoadCommand(TablesCommand):
    help = "Creates or updates records from the files in a folder, all or nothing."

    def handle(self, *args: Any, **options: Any) -> None:
        files = {table.name: options["folder"] / f"{table.name}.csv" for table in self.tables}
        found = [table for table in self.tables if files[table.name].exists()]
        if not found:
            raise CommandError(f"{options['folder']} has none of the files.")
        csv.field_size_limit(limits.FIELD_CHARACTERS)
        with progress_bars() as bars:

            def read(path: Path) -> Iterator[tuple[int, Record]]:
                with bars.open(path, newline="", encoding="utf-8-sig", description=path.name) as f:
                    reader = csv.DictReader(f)
                    for record in reader:
                        yield reader.line_num, record

            batches = [
                store.Batch(self.scoped(t, options), read(files[t.name]), files[t.name].name)
                for t in found
            ]
            try:
                outcomes = store.write(batches)
            except BadRecords as error:
                lines = [f"{f.source}:{f.row}: {f.field} {f.message}" for f in error.faults]
                raise CommandError("\n".join([str(error), *lines])) from None
        for batch, outcome in zip(batches, outcomes, strict=True):
            self.stdout.write(f"{batch.source}: {outcome}")


class ExportCommand(TablesCommand):
    pass
