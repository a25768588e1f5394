"""A file that lists ids."""

from io import BytesIO
from itertools import islice
from pathlib import Path

from ppsr_party.records import kinds, limits
from ppsr_party.records.files.cells import IdCell
from ppsr_party.records.files.columns import squeezed
from ppsr_party.records.files.errors import BadFile, naming_os_errors, shown
from ppsr_party.records.files.header import split_rows
from ppsr_party.records.files.text import encoding_of, read_lines
from ppsr_party.records.kinds import BadValue


def read_ids(path: Path, *, header: str) -> list[str]:
    """One id on each line, or the column `header` of a table."""
    with naming_os_errors(path):
        # A pipe can be read only once.
        file = BytesIO(path.read_bytes())
    lines = list(read_lines(file, path, encoding_of(file, path)))
    cells = _column(lines, path, header)
    if cells is None:
        cells = [(line, _bare(text)) for line, text in enumerate(lines, start=1)]
    ids = []
    for line, cell in cells:
        try:
            ids += [kinds.parse_id(IdCell(header).read(cell))] if cell else []
        except BadValue as error:
            raise BadFile(path, line, f"the id {error}.") from None
    return ids


def _column(lines: list[str], path: Path, header: str) -> list[tuple[int, str]] | None:
    for number, text in enumerate(islice(lines, limits.LINES_ABOVE_HEADER + 1), start=1):
        # Under a lone heading, a comma is part of an id.
        for delimiter in sorted("\t,;", key=lambda each: each not in text):
            headings = [squeezed(_bare(heading)) for heading in text.split(delimiter)]
            if squeezed(header) not in headings:
                continue
            index, cells = headings.index(squeezed(header)), []
            for line, row in split_rows(lines, path, delimiter, number + 1):
                if len(row) <= index or any(row[len(headings) :]):
                    raise BadFile(
                        path, line, f"{shown(delimiter.join(row))} does not fit the header."
                    )
                cells.append((line, row[index]))
            return cells
    return None


def _bare(line: str) -> str:
    """Without the empty cells and the quotes that a spreadsheet adds."""
    text = line.strip().rstrip(",;\t")
    return text[1:-1].replace('""', '"').strip() if text[:1] == text[-1:] == '"' else text
