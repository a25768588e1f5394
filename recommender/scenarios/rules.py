"""A scenario's rules and an experiment's plan. They are plain data, checked when stored."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import combinations
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from ppsr_party.records import kinds
from recommender import feedback_types, sources
from recommender.serving.conditions import Condition, contradiction

Name = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]*(?!\n)$", max_length=50)]
Text = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*(?!\n)$")]
Categories = Annotated[tuple[Text, ...], Meta(max_length=100)]
Conditions = Annotated[tuple[Text, ...], Meta(max_length=20)]
Names = Annotated[tuple[Text, ...], Meta(max_length=1000)]
Parsed = TypeVar("Parsed")


class BadRules(ValueError):
    """Its message is a whole sentence that says what to mend."""


class Data(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Boost(Data, frozen=True):
    """Multiplies the score of the items in any of the categories that meet every condition."""

    # Below 1 it lowers them, and 0 buries them under every other item.
    factor: Annotated[float, Meta(ge=0, le=1000)]
    category: Categories = ()
    attribute: Conditions = ()


class Pin(Data, frozen=True):
    """Puts an item at a place in the list, counted from 1."""

    item_id: Text
    position: Annotated[int, Meta(ge=1, le=1000)] = 1
    starts: Text | None = None
    ends: Text | None = None

    @property
    def period(self) -> tuple[datetime, datetime]:
        starts, ends = self.starts or "1900-01-01", self.ends or "9000-01-01"
        return kinds.TIME.parse(starts), kinds.TIME.parse(ends)

    def is_active(self) -> bool:
        starts, ends = self.period
        return starts <= datetime.now(UTC) < ends


class Cap(Data, frozen=True):
    """Limits a page to so many items with the same first `category`, or the same attribute."""

    by: Text
    most: Annotated[int, Meta(ge=1, le=1000)]


class Rotation(Data, frozen=True):
    """Buries an item that a user was shown so many times in so many days, and did nothing with."""

    shown: Annotated[int, Meta(ge=1, le=100)] = 3
    days: Annotated[int, Meta(ge=1, le=365)] = 7


class Rules(Data, frozen=True):
    category: Categories = ()
    attribute: Conditions = ()
    exclude: Names = ()
    # The types of feedback that keep an item out of the list. None means all of them.
    seen_types: Names | None = None
    boosts: Annotated[tuple[Boost, ...], Meta(max_length=20)] = ()
    pins: Annotated[tuple[Pin, ...], Meta(max_length=100)] = ()
    caps: Annotated[tuple[Cap, ...], Meta(max_length=5)] = ()
    rotation: Rotation | None = None
    # How much of their scores to give up for items that are unlike each other.
    variety: Annotated[float, Meta(ge=0, le=1)] = 0
    # Ranks by this source alone, or by all but these.
    source: Text | None = None
    without_sources: Names = ()


NO_RULES = Rules()


class ScenarioRecord(Data, frozen=True):
    name: Name
    rules: Rules = NO_RULES


class Variant(Data, frozen=True):
    name: Name
    # Each of these takes the place of the scenario's rule of the same name.
    rules: dict[str, Any] = {}
    weight: Annotated[float, Meta(ge=0.01, le=1000)] = 1
    # Its users get an empty list.
    holdout: bool = False


class Plan(Data, frozen=True):
    """An experiment. The first variant is the control."""

    name: Name
    scenario: Name
    variants: Annotated[tuple[Variant, ...], Meta(min_length=2, max_length=10)]
    # `revenue`, or the type of feedback whose share of the users is compared.
    metric: Text = "click"
    # The smallest relative change in the metric that is worth finding.
    lift: Annotated[float, Meta(ge=0.01, le=10)] = 0.1


def parse(document: object, into: type[Parsed]) -> Parsed:
    try:
        return msgspec.convert(document, into)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadRules(f"{error}.") from None


def conditions_of(selection: Rules | Boost) -> list[Condition]:
    return [Condition.split(text) for text in selection.attribute]


def check(rules: Rules) -> None:
    """Raises BadRules if they cannot all hold."""
    try:
        faults = list(_faults(rules))
    except kinds.BadValue as error:
        raise BadRules(f"A condition or a pin's date {error}.") from None
    if faults:
        raise BadRules(" ".join(dict.fromkeys(faults)))


def _faults(rules: Rules) -> Iterator[str]:
    selections: list[Rules | Boost] = [rules, *rules.boosts]
    for selection in selections:
        if clash := contradiction([Condition.parse(text) for text in selection.attribute]):
            yield f"No item can meet both {clash[0]} and {clash[1]}."
    types = feedback_types.that_can_be_seen()
    for unknown in sorted(set(rules.seen_types or ()) - set(types)):
        yield f"{unknown!r} is not a type of feedback that makes an item seen: {', '.join(types)}."
    named = {*rules.without_sources, *filter(None, [rules.source])}
    for unknown in sorted(named - set(sources.names())):
        yield f"{unknown!r} is not a source. They are {', '.join(sources.names())}."
    if rules.source in rules.without_sources:
        yield f"The source {rules.source!r} is both the only one and left out."
    if not all(boost.category or boost.attribute for boost in rules.boosts):
        yield "A boost needs a category or an attribute to go by."
    for one, other in combinations(rules.boosts, 2):
        if {*one.category, *one.attribute} == {*other.category, *other.attribute}:
            yield f"Two boosts are about {', '.join(one.category + one.attribute)}. Keep one."
    for first, second in combinations(rules.caps, 2):
        if first.by == second.by:
            yield f"Two caps are about {first.by}. Keep one."
    for pin in rules.pins:
        if pin.period[0] >= pin.period[1]:
            yield f"The pin of {pin.item_id!r} ends before it starts."
        if pin.item_id in rules.exclude:
            yield f"{pin.item_id!r} is both pinned and excluded."
    for pin, rival in combinations(rules.pins, 2):
        if max(pin.period[0], rival.period[0]) < min(pin.period[1], rival.period[1]):
            if pin.item_id == rival.item_id:
                yield f"{pin.item_id!r} is pinned twice at the same time."
            elif pin.position == rival.position:
                yield f"{pin.item_id!r} and {rival.item_id!r} are both pinned at {pin.position}."
