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
from ppsr_party.records import kinds
from ppsr_party.records.revisions import read_array
from recommender.models import Item

_CONDITION = re.compile(r"([^=!<>]+)(!=|<=|>=|=|<|>)(.+)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,29})(\.[0-9]{1,30})?")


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
        if condition.operator[0] in "<>" and not _NUMBER.fullmatch(condition.value):
            raise kinds.BadValue(f"must have a number after {condition.operator}")
        return condition

    def query(self) -> Q:
        if self.name == "group_id" and self.operator in ("=", "!="):
            return Q(group_id=self.value, _negated=self.operator == "!=")
        if self.operator[0] in "<>":
            return self._compared(self.operator)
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
        test = f"""
            CASE WHEN attributes ->> %s::text ~ %s
            THEN (attributes ->> %s::text)::numeric {operator} %s::numeric ELSE false END
        """
        parameters = [self.name, f"^{_NUMBER.pattern}$", self.name, self.value]
        return Q(RawSQL(test, parameters, BooleanField()))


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
