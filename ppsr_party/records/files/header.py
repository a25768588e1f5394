"""Finds a file's header, and with it the delimiter. Nothing else about a file is detected."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ppsr_party.records import limits
from ppsr_party.records.files.columns import Naming
from ppsr_party.records.files.errors import BadFile
from ppsr_party.records.files.text import split_rows

_DECLARED = re.compile(r'"?sep=([^"\n])"?[,;\t]*\s*', re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    # 0 if `--columns` gave the headings.
    line: int
    cells: Sequence[str]
    delimiter: str = ""


def candidates(lines: Iterable[str], path: Path, usual: str) -> Iterator[Header]:
    """Each of the first lines, split by each delimiter that it has, or else by the `usual` one."""
    top, size = [], 0
    for line in islice(lines, limits.LINES_ABOVE_HEADER + 1):
        top.append(line)
        if (size := size + len(line)) > limits.LINE_CHARACTERS:
            break
    delimiters = list(dict.fromkeys([usual, ",", ";", "\t", "::", "|"]))
    for number, line in enumerate(top, start=1):
        if declared := _DECLARED.fullmatch(line):
            delimiters = [declared[1]]
        elif line.strip():
            for delimiter in [each for each in delimiters if each in line] or delimiters[:1]:
                with suppress(BadFile, StopIteration):
                    first, cells = next(split_rows(top[number - 1 :], path, delimiter, number))
                    yield Header(first, cells[: limits.COLUMNS + 1], delimiter)


def choose(headers: Iterable[Header], naming: Naming, required: Sequence[str]) -> Header | None:
    """The first that names every required field, or else the one that comes nearest."""
    given = naming.options.columns
    nearest, best_fit = None, (-1, 0)
    for header in headers:
        if given and len(header.cells) == len(given):
            return replace(header, line=0, cells=given)
        names = set(map(naming.name_of, header.cells))
        fit = len(names.intersection(required)), sum(map(bool, header.cells))
        if fit[0] == len(required) and not given:
            return header
        if fit > best_fit:
            nearest, best_fit = header, fit
    return replace(nearest, line=0, cells=given) if nearest and given else nearest
