"""What the readers of every format share."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from ppsr_party.records.files.columns import Naming
from ppsr_party.records.files.errors import naming_os_errors
from ppsr_party.records.files.options import Options
from ppsr_party.records.files.text import encoding_of, read_lines
from ppsr_party.records.tables import BadField, Record, Table

# Each record with the line on which it starts. A BadField stands in for an unreadable one.
Records = Iterator[tuple[int, Record | BadField]]
# Wraps the file that is being read, to show progress.
Watch = Callable[[BinaryIO], BinaryIO]


def unwatched(file: BinaryIO) -> BinaryIO:
    return file


class Source:
    """One table's file."""

    def __init__(self, path: Path, table: Table, options: Options) -> None:
        self.path = path
        self.table = table
        self.options = options
        self.naming = Naming(table, options.renames)
        # Choices made in reading that the user should know of.
        self.notes: list[str] = []

    @cached_property
    def encoding(self) -> str:
        with self.path.open("rb") as file:
            encoding = self.options.encoding or encoding_of(file, self.path)
        if encoding == "cp1252":
            self.notes.append("read as Windows-1252")
        return encoding

    def lines(self, watch: Watch = unwatched) -> Iterator[str]:
        with naming_os_errors(self.path), self.path.open("rb") as file:
            yield from read_lines(watch(file), self.path, self.encoding)

    def records(self, watch: Watch = unwatched) -> Records:
        """Checks what it can of the file as a whole at once, and reads the rows on demand."""
        raise NotImplementedError
