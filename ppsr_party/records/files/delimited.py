"""Records from CSV and TSV."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice

from ppsr_party.records import kinds
from ppsr_party.records.files import cells
from ppsr_party.records.files.columns import kind_of
from ppsr_party.records.files.errors import counted, shown
from ppsr_party.records.files.header import Header, find_header, split_rows
from ppsr_party.records.files.numbers import Numbers
from ppsr_party.records.files.sources import Records, Source, Watch, unwatched
from ppsr_party.records.files.times import Times
from ppsr_party.records.kinds import BadValue, Kind
from ppsr_party.records.tables import BadField


class Delimited(Source):
    @cached_property
    def header(self) -> Header:
        return find_header(self.lines(), self.path, self.naming)

    @cached_property
    def columns(self) -> list[tuple[int, str, Kind]]:
        named = [(index, name) for index, name in enumerate(self.header.names) if name]
        return [(index, name, kind) for index, name in named if (kind := kind_of(self.table, name))]

    def records(self, watch: Watch = unwatched) -> Records:
        if self.header.line > 1:
            self.notes.append(f"skipped {counted(self.header.line - 1, 'line')} above the header")
        for extra in self.table.extras:
            own = [name for _, name, _ in self.columns if name not in self.table.by_name]
            if names := [shown(name) for name in own if self.table.extra_for(name) is extra]:
                self.notes.append(
                    f"{extra.column}: {', '.join(names[:20])}{'…' * (len(names) > 20)}"
                )
        return self._records(watch)

    def _rows(self, watch: Watch = unwatched) -> Iterator[tuple[int, list[str]]]:
        header = self.header
        return islice(
            split_rows(self.lines(watch), self.path, header.delimiter, header.line), 1, None
        )

    def _survey(self, *wanted: Kind) -> Iterator[tuple[str, str]]:
        columns = [(index, name) for index, name, kind in self.columns if kind in wanted]
        for _, row in self._rows():
            yield from ((name, row[index]) for index, name in columns if index < len(row))

    def _records(self, watch: Watch) -> Records:
        numbers = Numbers(
            partial(self._survey, kinds.NUMBER, kinds.ANY),
            decimal=self.options.decimal,
            semicolons=self.header.delimiter == ";",
        )
        times = Times(partial(self._survey, kinds.TIME), order=self.options.dates)
        readers = [
            (index, name, cells.reader(name, kind, numbers, times))
            for index, name, kind in self.columns
        ]
        for line, row in self._fitting_rows(watch):
            if isinstance(row, BadField):
                yield line, row
                continue
            record = {}
            try:
                for index, name, read in readers:
                    cell = row[index]
                    record[name] = cell and read(cell)
            except BadValue as error:
                yield line, BadField(name, str(error))
            else:
                yield line, record
        self.notes += numbers.notes()

    def _fitting_rows(self, watch: Watch) -> Iterator[tuple[int, list[str] | BadField]]:
        headings = self.header.cells
        has_gaps = not all(headings)
        last = None
        for line, row in self._rows(watch):
            # Files that were joined have a header in the middle.
            if row[0].removeprefix("\ufeff") == headings[0] and row[1:] == headings[1:]:
                continue
            misfit = (has_gaps or len(row) != len(headings)) and self._misfit(row)
            last = None if misfit else (line, row)
            yield line, BadField("", misfit) if misfit else row
        # Where one id makes a record, nothing else would stop a row of totals.
        if last and len(self.table.keys) == 1:
            line, row = last
            name = self.table.keys[0].name
            if cells.is_footer(cell := row[self.header.names.index(name)]):
                advice = "Remove it or, if that is the id, put an apostrophe before it"
                yield line, BadField(name, f"is {shown(cell)}, as in a footer. {advice}")

    @cached_property
    def _width(self) -> int:
        return max(index for index, heading in enumerate(self.header.cells) if heading) + 1

    def _misfit(self, row: list[str]) -> str | None:
        if len(row) < self._width or any(row[self._width :]):
            size = f"has {counted(len(row), 'cell')}, and the header names {self._width}"
            advice = f". Put quotes around text that holds {shown(self.header.delimiter)}"
            return size + advice * (len(row) > self._width)
        for index, (heading, cell) in enumerate(zip(self.header.cells, row, strict=False)):
            # pandas and R put row numbers in a first column without a name.
            if cell and not heading and not (index == 0 and cell.isdigit()):
                return f"has {shown(cell)} in column {index + 1}, which has no name"
        return None
