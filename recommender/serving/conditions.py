"""Filters on an item's categories and attributes."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import or_
from typing import Any, Self

import numpy as np
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

from ppsr.arrays import PrimaryKeys
from ppsr_party.records import kinds, spellings
from ppsr_party.records.revisions import read_array
from recommender.models import Item

_CONDITION = re.compile(r"([^=!<>]+)(!=|<=|>=|=|<|>)(.+)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,29})(\.[0-9]{1,30})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# An amount that was stored as it was written, such as $1,200.50 or 19,99. 1,234 may be either.
_AMOUNT = """
    SELECT CASE
        WHEN bare ~ '^-?[1-9][0-9]{0,2},[0-9]{3}$' THEN NULL
        WHEN bare ~ %s THEN regexp_replace(bare, '[^-+0-9eE.]', '', 'g')
        WHEN bare ~ %s THEN replace(regexp_replace(bare, '[^-+0-9eE,]', '', 'g'), ',', '.')
    END
    FROM regexp_replace(translate(attributes ->> %s::text, %s, %s), %s, '') AS bare
"""


@dataclass(frozen=True)
class Condition:
    """A test of one attribute, written like `colour=red` or `price<=20`."""

    name: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: Any) -> Self:
        match = _CONDITION.fullmatch(kinds.TEXT.parse(text))
        if match is None:
            raise kinds.BadValue("must look like colour=red, colour!=red or price<=20")
        condition = cls(*(part.strip() for part in match.groups()))
        is_ordered = _NUMBER.fullmatch(condition.value) or _DATE.fullmatch(condition.value)
        if condition.operator[0] in "<>" and not is_ordered:
            raise kinds.BadValue(f"must have a number or a YYYY-MM-DD after {condition.operator}")
        return condition

    def query(self) -> Q:
        if self.name == "group_id" and self.operator in ("=", "!="):
            return Q(group_id=self.value, _negated=self.operator == "!=")
        if self.operator[0] in "<>":
            return self._dated() if _DATE.fullmatch(self.value) else self._compared(self.operator)
        # A query has only text, which may stand for a number or a flag, or for one of a list.
        values: list[Any] = [self.value]
        tests = []
        if _NUMBER.fullmatch(self.value):
            values.append(float(self.value))
            tests.append(self._compared("="))
        if self.value in ("true", "false"):
            values += [self.value == "true", self.value.upper(), self.value.title()]
        forms = [form for value in values for form in (value, [value])]
        equal = reduce(or_, tests + [Q(attributes__contains={self.name: form}) for form in forms])
        return equal if self.operator == "=" else ~equal

    def _compared(self, operator: str) -> Q:
        """A number may be stored as text, as one from a CSV file is."""
        parameters = [self.name, f"^{_NUMBER.pattern}$", self.name]
        # Equality leaves amounts alone, since 38,40 may be two sizes.
        amount = "NULL" if operator == "=" else _AMOUNT
        if amount is _AMOUNT:
            parameters += [f"^{each}$" for each in spellings.NUMBERS.values()]
            parameters += [self.name, *spellings.WIDE_SIGNS, spellings.CURRENCY]
        text = f"""
            CASE WHEN attributes ->> %s::text ~ %s THEN attributes ->> %s::text ELSE ({amount}) END
        """
        test = f"COALESCE(({text})::numeric {operator} %s::numeric, false)"
        return Q(RawSQL(test, [*parameters, self.value], BooleanField()))

    def _dated(self) -> Q:
        """Dates in this form sort as text. A time counts as its day."""
        day = 'substring(attributes ->> %s::text FROM %s) COLLATE "C"'
        test = f"COALESCE({day} {self.operator} %s, false)"
        return Q(RawSQL(test, [self.name, f"^{_DATE.pattern}", self.value], BooleanField()))


@lru_cache(maxsize=64)
def matching(
    categories: tuple[str, ...], conditions: tuple[Condition, ...], revision: int
) -> PrimaryKeys:
    """The items in any of the categories that meet every condition.

    Of several `=` on one attribute, one is enough. `revision` makes the cache forget when the
    catalogue changes.
    """
    tests = [Q(categories__overlap=list(categories))] if categories else []
    alternatives: dict[str, Q] = defaultdict(Q)
    for condition in conditions:
        if condition.operator == "=":
            alternatives[condition.name] |= condition.query()
        else:
            tests.append(condition.query())
    items = Item.objects.filter(*tests, *alternatives.values())
    return read_array(items.values_list("pk", flat=True), np.int64)
