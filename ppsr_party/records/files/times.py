"""Times as people write them. One that can be read in two ways is never guessed."""

import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from dateutil import parser, tz

from ppsr_party.records import kinds
from ppsr_party.records.files.errors import shown
from ppsr_party.records.files.numbers import number_readings
from ppsr_party.records.files.votes import Survey, Votes
from ppsr_party.records.kinds import BadValue

_DAY_AND_MONTH = re.compile(
    r"(?<![0-9:./-])([0-9]{1,2})([/. -]) ?([0-9]{1,2})\2 ?(?:[0-9]{4}|[0-9]{2}(?![0-9:]))"
)
# 24-05-31 has its year first as often as last.
_NO_CLEAR_YEAR = re.compile(r"[0-9]{2}-[0-9]{2}-[0-9]{2}(?![0-9])")
_YEAR_FIRST = re.compile(r"[^0-9]*[0-9]{4}")
# 20240531183000, which would pass for epoch milliseconds.
_COMPACT = re.compile(r"(19|20)[0-9]{10}([0-9]{2})?")
# dateutil reads UTC+8 as POSIX does, eight hours behind.
_NAME_BEFORE_OFFSET = re.compile(r"(UTC|GMT) ?(?=[+-][0-9])")
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))
_LONGEST = 100


class Times:
    """Reads the times of one file."""

    def __init__(self, survey: Survey, *, order: str | None) -> None:
        self.votes = Votes(survey, _orders)
        self.order = order

    def read(self, name: str, text: str) -> datetime:
        if not _COMPACT.fullmatch(text):
            try:
                time: datetime = kinds.TIME.parse(text)
                return time
            except BadValue:
                if number_readings(text) or _NO_CLEAR_YEAR.match(text) or len(text) > _LONGEST:
                    raise _unreadable(text) from None
        return _spelled(text, self._order(name, text))

    def _order(self, name: str, text: str) -> str | None:
        orders = _orders(text)
        if self.order and orders and self.order not in orders:
            raise BadValue(f"is {shown(text)}, which does not fit --dates {self.order}")
        if len(orders) < 2:
            return next(iter(orders), None)
        if order := self.order or self.votes.of(name):
            return order
        # Only places that put the day first write it with dots.
        if text.count(".") > 1 and "/" not in text and not self.votes.overall:
            return "dmy"
        raise BadValue(
            f"is {shown(text)}, which is ambiguous. "
            "Add --dates dmy if the day comes first, or --dates mdy if the month does"
        )


def _orders(text: str) -> list[str]:
    """The orders that a date such as 05/31/2024 allows, if the order matters."""
    match = _DAY_AND_MONTH.search(text)
    if not match or (first := int(match[1])) == (second := int(match[3])):
        return []
    return [order for order, month in (("dmy", second), ("mdy", first)) if month <= 12]


@lru_cache(maxsize=4096)
def _spelled(text: str, order: str | None) -> datetime:
    """Parses twice. The results differ if dateutil had to assume a part or an order."""
    days_first = [order == "dmy"] * 2 if order or _YEAR_FIRST.match(text) else [False, True]
    plain = _NAME_BEFORE_OFFSET.sub("", text)
    try:
        one, other = (
            parser.parse(plain, default=default, dayfirst=day_first, tzinfos=_zone)
            for default, day_first in zip(_DEFAULTS, days_first, strict=True)
        )
        if one == other:
            return one
    except BadValue as error:
        raise BadValue(f"is {shown(text)}, {error}") from None
    except (ValueError, ArithmeticError):
        pass
    raise _unreadable(text)


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if name and offset is None:
        raise BadValue(f"and {name} may be any of several zones. Write an offset such as +01:00")
    return tz.tzoffset(None, offset or 0)


def _unreadable(text: str) -> BadValue:
    return BadValue(
        f"is {shown(text)}. Write a whole date such as 2024-05-31 18:30, or epoch seconds"
    )
