"""What the members of a federation agree on, and the error for breaking it."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any, Self

MOST_COLUMNS = 8
MOST_USERS = 50_000_000
MOST_COHORTS = 4
MOST_GROUPS = 400
MOST_ITEMS = 10_000
# A member's best-liked items. Only they have cells for groups and for each other.
MOST_CORE_ITEMS = 1_000
MOST_FACTS = 100_000
# The square root of the most likes that count towards the mean number of a user's likes.
MOST_DEPTH = 16

AGE = "age"
AGE_EDGES = (18, 25, 35, 45, 55, 65)

_NUMBER = re.compile(r"[+-]?\d{1,18}(\.\d{1,18})?", re.ASCII)
_ZERO_FRACTION = re.compile(r"^(-?\d+)\.0+$")

# (column, value)
Feature = tuple[str, str]


class FederationError(ValueError):
    """Bad input from another party, or impossible terms. The message is safe to show."""


@dataclass(frozen=True)
class Terms:
    # Each user column that takes part, with the ascending edges of its ranges if it has any.
    edges: Mapping[str, tuple[Decimal, ...]]

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `sex,age,income:20000:50000`, where the numbers are the edges of ranges."""
        edges: dict[str, tuple[Decimal, ...]] = {}
        for part in filter(str.strip, text.split(",")):
            column, *numbers = (word.strip() for word in part.split(":"))
            if not column or column in edges:
                raise FederationError(f"The feature “{part.strip()}” is unnamed or named twice")
            if column in ("user_id", "social_id"):
                raise FederationError(f"{column} identifies a user, and cannot be a feature")
            edges[column] = _edges(column, numbers)
        if not 1 <= len(edges) <= MOST_COLUMNS:
            raise FederationError(f"A federation shares from 1 to {MOST_COLUMNS} user columns")
        return cls(dict(sorted(edges.items())))

    def __str__(self) -> str:
        return ",".join(":".join([name, *map(_text, edges)]) for name, edges in self.edges.items())

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.edges)

    @property
    def ranges(self) -> list[Feature]:
        """Every value of the columns that have edges."""
        return [
            (name, _range(number, edges))
            for name, edges in self.edges.items()
            if edges
            for number in (edges[0] - 1, *edges)
        ]

    def features(self, user: Mapping[str, Any]) -> list[Feature]:
        """At most one value for each column, spelt alike however the member stores it."""
        found = ((name, _value(user.get(name), edges)) for name, edges in self.edges.items())
        return [(name, value) for name, value in found if value]


def describe(*features: Feature) -> str:
    """What follows "people", as in "aged 25–34 with region 9"."""
    ages = [f"aged {value}" for column, value in features if column == AGE]
    others = " and ".join(f"{column} {value}" for column, value in features if column != AGE)
    return " ".join([*ages, f"with {others}"] if others else ages)


def _edges(column: str, numbers: list[str]) -> tuple[Decimal, ...]:
    if not all(map(_NUMBER.fullmatch, numbers)):
        raise FederationError(f"The edges of {column} must be numbers, as in {column}:10:20")
    edges = tuple(map(Decimal, numbers or (AGE_EDGES if column == AGE else ())))
    if any(low >= high for low, high in pairwise(edges)):
        raise FederationError(f"The edges of {column} must ascend")
    return edges


def _value(raw: Any, edges: tuple[Decimal, ...]) -> str:
    if not isinstance(raw, str | int | float):
        return ""
    text = unicodedata.normalize("NFKC", str(raw)).strip().casefold()
    if not edges:
        return _ZERO_FRACTION.sub(r"\1", text)
    return _range(Decimal(text), edges) if _NUMBER.fullmatch(text) else ""


def _range(number: Decimal, edges: tuple[Decimal, ...]) -> str:
    above = bisect_right(edges, number)
    if above == 0:
        return f"under {_text(edges[0])}"
    if above == len(edges):
        return f"{_text(edges[-1])} or over"
    low, high = edges[above - 1], edges[above]
    is_whole = low % 1 == high % 1 == 0 and high - low > 1
    return f"{_text(low)}–{_text(high - 1 if is_whole else high)}"


def _text(number: Decimal) -> str:
    return f"{number.normalize():f}"
