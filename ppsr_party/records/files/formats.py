"""The formats that `load` reads. Each gives a file's rows, with their headings."""

import gzip
import json
from collections.abc import Iterator, Sequence, ValuesView
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ppsr_party.records import limits
from ppsr_party.records.faults import shown
from ppsr_party.records.files import header, text
from ppsr_party.records.files.columns import Naming
from ppsr_party.records.files.errors import BadFile, counted, naming_os_errors
from ppsr_party.records.files.header import Header

# Of a file of objects, so many are looked at to list its headings.
_SAMPLED_ROWS = 100
# Well past the stated limit, which a field's check names, and well short of Python's.
_DEEPEST = 100


class Line(NamedTuple):
    number: int
    headings: tuple[str, ...]
    values: Sequence[object]
    # Why the row cannot be read, if it cannot.
    problem: str = ""


class Format:
    # Whether values are a spreadsheet's cells, and not typed as in JSON.
    has_cells = False
    # Whether a row has every column, so that an empty value may just be a gap.
    has_gaps = True

    def __init__(self, path: Path, naming: Naming, required: Sequence[str]) -> None:
        self.path, self.naming, self.required = path, naming, required
        self.options = naming.options
        # Choices made in reading that the user should know of, as an ordered set.
        self.notes: dict[str, None] = {}
        self._file: BinaryIO | None = None

    def lines(self) -> Iterator[Line]:
        raise NotImplementedError

    def headings(self) -> Sequence[str]:
        sample = [line for line in islice(self.lines(), _SAMPLED_ROWS) if not line.problem]
        return list(dict.fromkeys(name for line in sample for name in line.headings))

    def share_read(self) -> float:
        if self._file is None or self._file.closed:
            return 1
        return self._file.tell() / (self.path.stat().st_size or 1)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with naming_os_errors(self.path), self.path.open("rb") as file:
            self._file = file
            yield file

    @cached_property
    def _is_gzip(self) -> bool:
        if is_gzip := self.path.suffix.lower() == ".gz":
            text.check_gzip(self.path)
        return is_gzip

    def _text(self) -> Iterator[str]:
        with self._opened() as file:
            unpacked = gzip.GzipFile(fileobj=file) if self._is_gzip else file
            yield from text.read_lines(unpacked, self.path, self.options.encoding)


class JsonLines(Format):
    """On each line, an object as the API takes it."""

    has_gaps = False

    def lines(self) -> Iterator[Line]:
        for number, line in enumerate(self._text(), start=1):
            if not (line := line.removeprefix("\ufeff").strip()):
                continue
            if number == 1 and line[0] == "[":
                raise BadFile(self.path, 1, "this is a JSON array. Put one object on each line.")
            try:
                record = _DECODER.decode(line)
                problem = "" if isinstance(record, dict) else "must be an object"
                if line.count("[") + line.count("{") > _DEEPEST and _is_too_deep(record):
                    raise RecursionError
            except RecursionError:
                problem = f"is nested more than {limits.NESTING} deep"
            except json.JSONDecodeError as error:
                where = f"{error.msg.removesuffix(' at')} at column {error.colno}"
                problem = f"is not one JSON object on one line: {where}"
            except KeyError as error:
                problem = f"has the key {shown(error.args[0])} twice"
            except ValueError:
                problem = "has a number with too many digits"
            if problem:
                yield Line(number, (), [line], problem)
            else:
                yield Line(number, tuple(record), list(record.values()))


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(_DEEPEST):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [inner for each in inside if isinstance(each, list | ValuesView) for inner in each]
    return bool(level)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise KeyError(key)
        found[key] = value
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


class Grid(Format):
    """Rows of cells under a header."""

    has_cells = True

    def _candidates(self) -> Iterator[Header]:
        raise NotImplementedError

    def _rows(self) -> Iterator[tuple[int, Sequence[object]]]:
        """Those that hold anything, from the header on."""
        raise NotImplementedError

    @cached_property
    def header(self) -> Header:
        if found := header.choose(self._candidates(), self.naming, self.required):
            return found
        raise BadFile(self.path, None, f"there is no header. It needs {', '.join(self.required)}.")

    def headings(self) -> Sequence[str]:
        return self.header.cells

    def lines(self) -> Iterator[Line]:
        cells, first = list(self.header.cells), self.header.line
        width = max(index for index, heading in enumerate(cells) if heading) + 1
        headings, is_full = tuple(cells[:width]), all(cells)
        marked = [f"\ufeff{cells[0]}", *cells[1:]]
        if first > 1:
            self.notes[f"skipped {counted(first - 1, 'line')} above the header"] = None
        for number, row in islice(self._rows(), bool(first), None):
            # Files that were joined have a header in the middle.
            if row in (cells, marked):
                self.notes["skipped rows that repeat the header"] = None
            else:
                fits = is_full and len(row) == width
                yield Line(number, headings, row, "" if fits else self._misfit(headings, row))

    def _misfit(self, headings: Sequence[str], row: Sequence[object]) -> str:
        if len(row) < len(headings) or any(cell != "" for cell in row[len(headings) :]):
            size = f"has {counted(len(row), 'cell')}, and the header names {len(headings)}"
            advice = f". Put quotes around text that holds {shown(self.header.delimiter)}"
            return size + advice * bool(self.header.delimiter and len(row) > len(headings))
        for index, (heading, cell) in enumerate(zip(headings, row, strict=False)):
            if cell != "" and not heading:
                # pandas and R put row numbers in a first column without a name.
                if index or not str(cell).isdigit():
                    return f"has {shown(cell)} in column {index + 1}, which has no name"
                self.notes["skipped the numbers in the first column, which has no name"] = None
        return ""


class Delimited(Grid):
    def _candidates(self) -> Iterator[Header]:
        usual = "\t" if ".tsv" in self.path.name.lower() else ","
        return header.candidates(self._text(), self.path, usual)

    def _rows(self) -> Iterator[tuple[int, Sequence[object]]]:
        start = max(self.header.line, 1)
        lines = islice(self._text(), start - 1, None)
        return text.split_rows(lines, self.path, self.header.delimiter, start)
