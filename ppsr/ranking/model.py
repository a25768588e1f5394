"""A trained model: its sources, and a ranker for each kind of question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Positions
from ppsr.clustering.clusters import Clusters
from ppsr.clustering.views import ItemContent
from ppsr.popularity import Popularity
from ppsr.ranking.context import STAND_INS
from ppsr.ranking.ranker import Ranker
from ppsr.ranking.sources.attributes import Attributes
from ppsr.ranking.sources.base import Source
from ppsr.ranking.sources.cluster import Cluster
from ppsr.ranking.sources.collaborative import Collaborative
from ppsr.ranking.sources.features import Features
from ppsr.ranking.sources.next import Next
from ppsr.ranking.sources.onward import Onward
from ppsr.ranking.sources.popular import Popular
from ppsr.ranking.sources.related import Related
from ppsr.ranking.sources.repeat import Repeat
from ppsr.ranking.sources.sequence import SequenceNetwork
from ppsr.ranking.sources.social import SOCIAL, Social
from ppsr.ranking.sources.together import Together
from ppsr.vocabulary import Vocabulary

# Every source that a training fits, by name.
SOURCES: dict[str, type[Source]] = {
    source.name: source
    for source in (
        Social,
        Collaborative,
        Cluster,
        Popular,
        Repeat,
        Related,
        Together,
        Next,
        Onward,
        Attributes,
        Features,
        SequenceNetwork,
    )
}

_PRIORS_ALONE = Ranker()

OneSource = TypeVar("OneSource", bound=Source)


def register(source: type[OneSource]) -> type[OneSource]:
    """A decorator that adds an app's own source, so that importing its module is enough."""
    SOURCES[source.name] = source
    return source


def can_be_validated(source: str) -> bool:
    """The social source and an extension cannot, since they have seen what a validation hides."""
    return source in SOURCES and source != SOCIAL


@dataclass(frozen=True, eq=False)
class Model:
    """It holds nothing about any one user. Before the first training it has no fitted source.

    Attributes:
        rankers: By the kind of question. A kind that has none goes by the sources' priors.
        first_new: The position from which items are new: added since the training, or in a later
            write than the last one that has feedback.
        bought_together: Items × items, how much they share orders. It lacks the items added since.
    """

    sources: Sequence[Source] = field(default_factory=lambda: (Social(), Popular(), Repeat()))
    rankers: Mapping[str, Ranker] = field(default_factory=dict)
    has_times: bool = False
    first_new: int = 0
    bought_together: csr_array = field(default_factory=lambda: csr_array((0, 0)))

    def source(self, kind: type[OneSource]) -> OneSource | None:
        """The one of that class, if the model has it."""
        return next((source for source in self.sources if isinstance(source, kind)), None)

    @cached_property
    def popular(self) -> Popular:
        found = self.source(Popular)
        assert found
        return found

    @property
    def clusters(self) -> Clusters | None:
        found = self.source(Cluster)
        return found.clusters if found else None

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.popular.overall)

    def ranker(self, kind: str) -> Ranker:
        """The kind's own, or else that of the first of its STAND_INS that has one."""
        kinds = (each for each in (kind, *STAND_INS.get(kind, ())) if each in self.rankers)
        return self.rankers.get(next(kinds, kind), _PRIORS_ALONE)

    def matrix(self, source: Source, kind: str) -> Floats:
        """`Ranker.matrix`, which is kept for the model's own sources."""
        if source not in self.sources:
            return self.ranker(kind).matrix(source, kind)
        if (source.name, kind) not in self._matrices:
            self._matrices[source.name, kind] = self.ranker(kind).matrix(source, kind)
        return self._matrices[source.name, kind]

    @cached_property
    def _matrices(self) -> dict[tuple[str, str], Floats]:
        return {}

    @cached_property
    def every_item(self) -> Positions:
        return np.arange(self.size)

    def with_votes(self, votes: Popularity, items: Vocabulary) -> Self:
        """A copy with these votes in the place of those that it was trained on."""
        return replace(self, sources=[each.with_votes(votes, items) for each in self.sources])

    def with_items(self, items: Positions, contents: Sequence[ItemContent]) -> Self:
        """A copy that knows these new or edited items. New positions continue from the end."""
        size = max(self.size, int(items.max(initial=-1)) + 1)
        sources = [each.with_items(size, items, contents) for each in self.sources]
        return self if sources == list(self.sources) else replace(self, sources=sources)

    def prepare(self) -> None:
        """Works out now what the first request, or the first new item, would have to."""
        for source in self.sources:
            source.prepare()
