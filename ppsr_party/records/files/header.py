"""Finds a CSV file's header, and with it the delimiter."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ppsr_party.records import limits
from ppsr_party.records.files.columns import Naming
from ppsr_party.records.files.errors import BadFile, shown

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([^"\n])"?[,;\t]*\s*', re.IGNORECASE)
# A full field grows when it is written as JSON. Its kind checks the stated limit.
_CELL_CHARACTERS = 8 * limits.FIELD_CHARACTERS


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]
    # Each column's field, or None if it has no heading or is dropped.
    names: list[str | None]


def split_rows(
    lines: Iterable[str], path: Path, delimiter: str, start: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """The rows from line `start` on that hold anything, each with its first line."""
    csv.field_size_limit(_CELL_CHARACTERS)
    reader = csv.reader(
        islice(lines, start - 1, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = start
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        message = 'a quote is never closed, or text follows it. Inside quotes, write " as "".'
        if "limit" in str(error):
            message = f"a field is over {limits.FIELD_CHARACTERS:,} characters, or {message}"
        raise BadFile(path, line, message) from None


def find_header(lines: Iterable[str], path: Path, naming: Naming) -> Header:
    """The first line that, split by some delimiter, names every required field."""
    required = [field.name for field in naming.table.fields if field.is_required]
    nearest: tuple[tuple[int, int], Header] | None = None
    for header in _candidates(lines, path, naming):
        fit = sum(name in header.names for name in required), len(header.cells)
        if fit[0] == len(required):
            _check(header, path, naming)
            return header
        if nearest is None or fit > nearest[0]:
            nearest = fit, header
    if nearest is None:
        raise BadFile(path, None, f"there is no header. It needs {', '.join(required)}.")
    header = nearest[1]
    missing = [name for name in required if name not in header.names]
    found = ", ".join(map(shown, header.cells[:12]))
    raise BadFile(
        path,
        header.line,
        f"the header needs {', '.join(missing)}, but has {found}."
        f" Add a header, or name a column with --map COLUMN={missing[0]}.",
    )


def _candidates(lines: Iterable[str], path: Path, naming: Naming) -> Iterator[Header]:
    top: list[str] = []
    size = 0
    for line in islice(lines, limits.LINES_ABOVE_HEADER + 1):
        top.append(line)
        if (size := size + len(line)) > limits.LINE_CHARACTERS:
            break
    delimiters = "\t" + _DELIMITERS if path.suffix.lower() == ".tsv" else _DELIMITERS
    for number, line in enumerate(top, start=1):
        if declared := _DECLARED.fullmatch(line):
            delimiters = declared[1]
            continue
        # A delimiter that is not there only matters to a file with one column.
        for delimiter in (
            sorted(delimiters, key=lambda each: each not in line) if line.strip() else ""
        ):
            with suppress(BadFile, StopIteration):
                first, cells = next(split_rows(top, path, delimiter, number))
                names = list(map(naming.of_heading, cells[: limits.COLUMNS + 1]))
                yield Header(first, delimiter, cells, names)


def _check(header: Header, path: Path, naming: Naming) -> None:
    if any(header.cells[limits.COLUMNS :]):
        raise BadFile(path, header.line, f"a file may have at most {limits.COLUMNS:,} columns.")
    headings: dict[str, str] = {}
    for name, cell in zip(header.names, header.cells, strict=False):
        if name is None:
            continue
        if name in headings:
            message = (
                f"{shown(headings[name])} and {shown(cell)} are both the column {shown(name)}."
            )
            raise BadFile(path, header.line, f"{message} Remove or rename one.")
        if problem := naming.problem_with(name):
            option = f"--map {shown(f'{cell}=')}"
            advice = f"Drop it with {option}, or put a field's name after the =."
            raise BadFile(path, header.line, f"{shown(cell)} {problem}. {advice}")
        headings[name] = cell
