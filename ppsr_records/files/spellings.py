"""Numbers and times as people write them. What can be read in two ways is never guessed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cached_property, lru_cache
from typing import Any

from dateutil import parser, tz

from ppsr_records import kinds
from ppsr_records.files.errors import shown
from ppsr_records.kinds import BadValue

# What a text means under each convention that can read it.
Readings = dict[str, Any]
# Passes over the file again, giving the name and text of each cell of one kind.
Survey = Callable[[], Iterable[tuple[str, str]]]


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands} \xa0\u202f'’][0-9]{{3}})+"
    return re.compile(
        rf"([-−]?)(?=[0-9]|\.[0-9])({whole})?(?:[{decimal}]([0-9]+))?([eE][+-][0-9]{{1,3}})?"
    )


_NUMBERS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_DAY_AND_MONTH = re.compile(r"(?<![0-9:./-])([0-9]{1,2})([/. -]) ?([0-9]{1,2})\2 ?[0-9]{2}")
_COMPACT_TIME = re.compile(r"(19|20)[0-9]{10}([0-9]{2})?")
# dateutil reads UTC+8 as POSIX does, eight hours behind.
_NAME_BEFORE_OFFSET = re.compile(r"(UTC|GMT) ?(?=[+-][0-9])")
_TWO_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))


def number_readings(text: str) -> Readings:
    readings = {}
    for convention, pattern in _NUMBERS.items():
        if match := pattern.fullmatch(text):
            sign, whole, fraction, exponent = match.groups("")
            digits = re.sub("[^0-9]", "", whole) or "0"
            readings[convention] = f"{sign and '-'}{digits}{fraction and '.'}{fraction}{exponent}"
    return readings


def _orders(text: str) -> list[str]:
    """The orders of day and month that a date such as 05/31/2024 allows."""
    match = _DAY_AND_MONTH.search(text)
    if not match:
        return []
    first, second = int(match[1]), int(match[3])
    if first == second:
        return []
    if first > 12 or second > 12:
        return ["dmy" if first > 12 else "mdy"]
    # Only places that put the day first write it with dots.
    return ["dmy"] if match[2] == "." else ["dmy", "mdy"]


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if offset is None and name:
        raise BadValue(f"has the zone {name}. Write its offset instead, such as +01:00")
    return tz.tzoffset(None, offset or 0)


@lru_cache(maxsize=4096)
def _spelled_time(text: str, order: str) -> datetime | None:
    text = _NAME_BEFORE_OFFSET.sub("", text)
    try:
        one, other = (
            parser.parse(text, default=default, dayfirst=order == "dmy", tzinfos=_zone)
            for default in _TWO_DEFAULTS
        )
        # They differ if the year, month or day was left to the default.
        return one if one == other else None
    except BadValue:
        raise
    except (ValueError, ArithmeticError):
        return None


class _Votes:
    """The conventions that each column's unambiguous cells follow, counted on first need."""

    def __init__(self, survey: Survey, conventions: Callable[[str], Iterable[str]]) -> None:
        self.survey = survey
        self.conventions = conventions

    @cached_property
    def by_column(self) -> dict[str, set[str]]:
        votes = defaultdict(set)
        for name, text in self.survey():
            if len(possible := set(self.conventions(text))) == 1:
                votes[name] |= possible
        return votes

    @cached_property
    def overall(self) -> set[str]:
        return set().union(*self.by_column.values())

    def of(self, name: str) -> str | None:
        votes = self.by_column.get(name, ())
        return next(iter(votes)) if len(votes) == 1 else None


class Numbers:
    def __init__(self, survey: Survey, *, decimal: str | None, semicolons: bool) -> None:
        self.votes = _Votes(survey, number_readings)
        self.decimal = decimal
        # Spreadsheets separate by semicolons where the comma is the decimal mark.
        self.semicolons = semicolons

    def plain(self, name: str, text: str) -> str | None:
        """The number with a decimal point and no other mark, or None if the text is no number."""
        readings = number_readings(text)
        if self.decimal or len(set(readings.values())) < 2:
            return readings.get(self.decimal or next(iter(readings), ""))
        if convention := self.votes.of(name):
            return readings[convention]
        own_mark = "point" if "." in text else "comma"
        usual = self.votes.overall or (set() if self.semicolons else {"point"})
        if usual == {own_mark}:
            return readings[own_mark]
        raise BadValue(
            f"is {shown(text)}, which is ambiguous. Add --decimal point if it means "
            f"{readings['point']}, or --decimal comma if it means {readings['comma']}"
        )


class Times:
    def __init__(self, survey: Survey, *, order: str | None) -> None:
        self.votes = _Votes(survey, _orders)
        self.order = order

    def read(self, name: str, text: str) -> datetime:
        if not _COMPACT_TIME.fullmatch(text):
            with suppress(BadValue):
                return kinds.TIME.parse(text)
        is_spelled = _COMPACT_TIME.fullmatch(text) or not number_readings(text)
        if (
            is_spelled
            and len(text) < 100
            and (time := _spelled_time(text, self._order(name, text)))
        ):
            return time
        raise BadValue(
            f"is {shown(text)}. Write a whole date such as 2024-05-31 18:30, or epoch seconds"
        )

    def _order(self, name: str, text: str) -> str:
        orders = _orders(text)
        if not orders:
            return ""
        if self.order:
            if self.order not in orders and max(map(int, re.findall("[0-9]+", text)[:2])) > 12:
                raise BadValue(f"is {shown(text)}, which does not fit --dates {self.order}")
            return self.order
        if order := orders[0] if len(orders) == 1 else self.votes.of(name):
            return order
        raise BadValue(
            f"is {shown(text)}, which is ambiguous. "
            "Add --dates dmy if the day comes first, or --dates mdy if the month does"
        )
