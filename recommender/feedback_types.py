"""The types of feedback: the built-in ones, and those that the service has declared."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from django.conf import settings

from ppsr.feedback import EVENT, TYPES, Opinions, opinions
from ppsr_party.records import queries
from ppsr_party.records.faults import BadValue, shown
from ppsr_party.records.kinds import Kind
from ppsr_party.records.tables import BadField, Numbered, Refuse, Row
from recommender.models import LONGEST_TYPE, FeedbackType

MOST_DECLARED = 100


class EventType(NamedTuple):
    """The `type` and `weight` of an EVENT."""

    code: int
    weight: float


def with_built_in(declared: Iterable[tuple[int, str, float]]) -> dict[str, EventType]:
    """Every type by name, given the primary key, name and weight of each declared one."""
    built_in = {name: EventType(code, 0) for code, name in enumerate(TYPES)}
    return built_in | {name: EventType(len(TYPES) + pk, weight) for pk, name, weight in declared}


def known() -> dict[str, EventType]:
    """Every type by name, as it is stored now."""
    query = "SELECT id, name, weight FROM recommender_feedbacktype ORDER BY name"
    return with_built_in(queries.fetch(query))


def codes() -> dict[str, int]:
    """Every type's code in an EVENT, by name. A declared type keeps its own until it is deleted."""
    return {name: each.code for name, each in known().items()}


def that_can_be_seen() -> list[str]:
    """The types that a scenario's `seen_types` may name."""
    return [name for name in known() if name != "impression"]


def that_can_like() -> list[str]:
    """The types of which a row can say that a user likes an item."""
    names, found = _at_their_best()
    return [names[item] for item in found.items[found.likings > 0]]


def that_show_interest() -> list[str]:
    """The types of which a row can say something for an item."""
    names, found = _at_their_best()
    return [names[item] for item in found.items[found.strengths > 0]]


def _at_their_best() -> tuple[list[str], Opinions]:
    """The types' names, and what a row of each says with the best value. Each is about an item."""
    types, config = known(), settings.PPSR_FEEDBACK
    events = np.zeros(len(types), EVENT)
    events["item"], events["value"] = np.arange(len(types)), config.rating_scale
    events["type"], events["weight"] = zip(*types.values(), strict=True)
    return list(types), opinions(events, config)


def _parse_name(value: object) -> str:
    # Nearly every row passes this quick test, and a file has millions.
    if value in TYPES:
        return str(value)
    name = unicodedata.normalize("NFKC", value).strip().lower() if isinstance(value, str) else ""
    # An identifier may have the letters and marks of any script.
    is_plain = re.sub("[ .:-]", "_", name).isidentifier()
    if is_plain and name[0].isalpha() and len(name) <= LONGEST_TYPE:
        return name
    raise BadValue(
        f"is {shown(value)}, and a type's name must start with a letter and have at most "
        f"{LONGEST_TYPE} characters, each a letter, a digit, a space or one of '_-.:'"
    )


NAME = Kind(_parse_name, {"type": "string", "minLength": 1, "maxLength": LONGEST_TYPE}, is_id=True)


def refuse_reserved(row: Row) -> None:
    """Checks the name of a type that is being declared."""
    if row["name"] in TYPES:
        advice = "The PPSR_FEEDBACK settings hold the weights of those"
        raise BadField("type", f"is {row['name']!r}, which is a built-in type. {advice}")
    if row["name"] == "revenue":
        raise BadField("type", "is 'revenue', which is kept for the metric of experiments")


def refuse_too_many(chunks: Iterable[Numbered], refuse: Refuse) -> Iterator[Numbered]:
    """Lets new types through until there are MOST_DECLARED."""
    queries.lock("feedback types")
    names = set(FeedbackType.objects.values_list("name", flat=True))
    for chunk in chunks:
        kept = []
        for number, row in chunk:
            if row["name"] in names or len(names) < MOST_DECLARED:
                names.add(row["name"])
                kept.append((number, row))
            else:
                limit = f"at most {MOST_DECLARED} types can be declared"
                refuse(number, BadField("type", f"is {row['name']!r}, and {limit}"))
        if kept:
            yield kept
