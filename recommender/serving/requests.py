"""What a list is asked for with, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from ppsr.arrays import Positions
from ppsr.item_models import Sparse
from ppsr.ranking.context import Context
from ppsr.ranking.pipeline import Ranking
from ppsr.ranking.scores import Filter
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
    # On `rerank`, a search engine's score for each of those.
    relevance: Sequence[float] = ()
    # None leaves it to the scenario.
    variety: float | None = None
    days: int | None = None
    fallback: bool = True
    # Ranks by this source alone. Only the console and `ppsr recommend` offer it.
    source: str | None = None

    @property
    def most_items(self) -> int:
        return min(self.n, len(self.item_ids)) if self.route == "rerank" else self.n


@dataclass(frozen=True)
class Scored:
    """A route's order of the products, and what it was made from."""

    ranking: Ranking
    # What follows once the ranking has no more. It is given the filter of the products.
    rest: Callable[[Filter], "Scored"] | None = None
    # Whether every item belongs in the list, even one that is too new to have a product.
    is_whole: bool = False
    # The ranking is of items, and not of products.
    of_items: bool = False
    # Whether the scores are logs of odds, to which a factor is added rather than applied.
    are_logs: bool = False
    # Limits the list to these items. Their order settles ties.
    among: Positions | None = None
    # Those items' shares of a search's relevance.
    relevance: Sparse | None = None
    # The items that the list is about, or else the user's question.
    subjects: Sequence[int] = ()
    context: Context | None = None


@dataclass(slots=True)
class Pick:
    item: int
    score: float
    source: str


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
