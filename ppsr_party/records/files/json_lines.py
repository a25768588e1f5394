"""Records from JSON Lines: on each line, an object as the API takes it."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ppsr_party.records import kinds, limits
from ppsr_party.records.files.errors import BadFile
from ppsr_party.records.files.sources import Records, Source, Watch, unwatched
from ppsr_party.records.files.times import Times
from ppsr_party.records.kinds import BadValue
from ppsr_party.records.tables import BadField, Record


class JsonLines(Source):
    def records(self, watch: Watch = unwatched) -> Records:
        times = Times(self._survey, order=self.options.dates)
        for line, record in self._objects(watch):
            for name, text in self._times_in(record):
                try:
                    record[name] = times.read(name, text)
                except BadValue as error:
                    record = BadField(name, str(error))
                    break
            yield line, record

    def _times_in(self, record: Record | BadField) -> list[tuple[str, str]]:
        if isinstance(record, BadField):
            return []
        times = [(f.name, record.get(f.name)) for f in self.table.fields if f.kind is kinds.TIME]
        return [(name, text.strip()) for name, text in times if type(text) is str and text.strip()]

    def _survey(self) -> Iterator[tuple[str, str]]:
        for _, record in self._objects(unwatched):
            yield from self._times_in(record)

    def _objects(self, watch: Watch) -> Iterator[tuple[int, Any]]:
        name_of = lru_cache(maxsize=limits.COLUMNS)(self.naming.of_key)
        for line, text in enumerate(self.lines(watch), start=1):
            if not (text := text.removeprefix("\ufeff").strip()):
                continue
            if line == 1 and text[0] == "[":
                raise BadFile(self.path, line, "this is a JSON array. Put one object on each line.")
            try:
                sent = _parsed(text)
                record: Record = {}
                for key, value in sent.items():
                    if (name := name_of(key) if key else key) in record:
                        raise BadField(name, "is given twice")
                    if name is not None:
                        record[name] = value
            except BadField as error:
                yield line, error
            else:
                yield line, record


def _parsed(text: str) -> Record:
    try:
        value = json.loads(text)
    except RecursionError:
        raise BadField("", f"is nested more than {limits.NESTING} deep") from None
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise BadField("", f"is not one JSON object on one line: {problem}") from None
    except ValueError:
        raise BadField("", "has a number with too many digits") from None
    if not isinstance(value, dict):
        raise BadField("", "must be an object")
    return value
