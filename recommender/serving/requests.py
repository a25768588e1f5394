"""What a list is asked for with, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from ppsr.arrays import Mask, Positions
from ppsr.ranking.scores import Scores
from recommender.serving.conditions import Condition


class BadRequest(LookupError):
    """The request names something that does not exist. The arguments are a code and a sentence."""


@dataclass(frozen=True)
class ListRequest:
    """A route's name and its parameters, which `recommender.api.parameters` describes."""

    route: str = "recommendations"
    n: int = 10
    user_id: str | None = None
    recent: Sequence[str] = ()
    feature: Sequence[tuple[str, str]] = ()
    category: Sequence[str] = ()
    attribute: Sequence[Condition] = ()
    exclude: Sequence[str] = ()
    include_seen: bool = False
    scenario: str | None = None
    fields: Sequence[str] = ()
    cursor: UUID | None = None
    elsewhere: int = 0
    # The items that the list is about or, for `rerank`, that it is made of.
    item_ids: Sequence[str] = ()
    days: int | None = None
    fallback: bool = True
    # Ranks by this source alone. Only the console and `ppsr recommend` offer it.
    source: str | None = None


@dataclass(frozen=True)
class Scored:
    # Of the products, unless they are `of_items`.
    scores: Scores
    # Whether items that nothing speaks for may fill the list.
    fill: bool = True
    # Limits the list to these items. Their order settles ties.
    among: Positions | None = None
    # The items that the list is about.
    subjects: Sequence[int] = ()
    # Whether the scores are logs of odds, to which a factor is added rather than applied.
    are_logs: bool = False
    of_items: bool = False
    # For when these scores run out: the same with weaker ones added, given the items that pass.
    deeper: Callable[[Mask], "Scored"] | None = None


@dataclass(slots=True)
class Entry:
    pk: int
    item_id: str
    title: str
    score: float
    source: str
    reason: str
    # The attributes that were asked for.
    fields: Mapping[str, object] = field(default_factory=dict)
