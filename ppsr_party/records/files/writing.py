"""Writes CSV that is safe to open in a spreadsheet, and that appears whole or not at all.

The files hold people's data, so only their owner can read them.
"""

import csv
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from ppsr_party.home import sync_folder
from ppsr_party.records.files.cells import TextCell
from ppsr_party.records.files.errors import naming_os_errors


def write_csv(path: Path | None, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """To standard output if there is no path."""
    guarded = TextCell("").write
    safe = (
        [guarded(value) if isinstance(value, str) else value for value in row]
        for row in chain([columns], rows)
    )
    if path is None:
        write_rows(sys.stdout, safe)
    else:
        replace_file(path, safe)


def replace_file(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced.
        with naming_os_errors(path), path.open("w", newline="", encoding="utf-8") as file:
            write_rows(file, rows)
    else:
        path = path.resolve()
        with staging_in(path.parent) as staging:
            write_durably(staging / path.name, rows)
            move_into(path.parent, staging / path.name)


def write_rows(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(rows)


def write_durably(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with private_file(path) as file:
        write_rows(file, rows)


@contextmanager
def private_file(path: Path) -> Iterator[TextIO]:
    """A new file that only its owner can read. It is on the disk when the block ends."""
    path.touch(mode=0o600, exist_ok=False)
    with path.open("w", newline="", encoding="utf-8") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    with naming_os_errors(folder), TemporaryDirectory(prefix=".ppsr-", dir=folder) as staging:
        yield Path(staging)


def move_into(folder: Path, staged: Path) -> None:
    """Replaces any file of that name, in a way that a power cut does not undo."""
    staged.replace(folder / staged.name)
    sync_folder(folder)
