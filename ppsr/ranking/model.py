"""A trained model, and the scores that it gives one user."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ppsr.clustering.clusters import Clusters
from ppsr.clustering.content import ItemContent
from ppsr.ranking.picks import CLUSTER, POPULAR, SOCIAL, Scores

SOURCES = (SOCIAL, CLUSTER, POPULAR)
WEIGHTS = {SOCIAL: 1.0, CLUSTER: 0.7, POPULAR: 0.1}
# The place in the social list at which an item's score has halved.
SOCIAL_HALF_RANK = 10


def _no_items() -> np.ndarray:
    return np.zeros(0, dtype=np.int64)


@dataclass(frozen=True)
class Taste:
    """All that is known about one user. Items are positions in the model."""

    # The items with feedback, and how strongly it speaks for (or against) each.
    items: np.ndarray = field(default_factory=_no_items)
    strengths: np.ndarray = field(default_factory=_no_items)
    # The list from the exchange, best first.
    social: np.ndarray = field(default_factory=_no_items)
    # Their feature columns, for further sources.
    features: Mapping[str, Any] = field(default_factory=dict)


Scorer = Callable[[Taste], np.ndarray]


@dataclass(frozen=True)
class FurtherSource:
    scorer: Scorer
    prior: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Model:
    # The sum of every user's strength for each item.
    popularity: np.ndarray
    # None before the first training.
    clusters: Clusters | None = None

    def scores(
        self, taste: Taste, only: str | None = None, further: Mapping[str, FurtherSource] = {}
    ) -> Scores:
        """The merge of every source, or the one named."""
        if only in SOURCES:
            return {only: self._source(only, taste)}
        added = {name: each.prior[0] * each.scorer(taste) for name, each in further.items()}
        if only:
            return {only: added.get(only, np.zeros(len(self.popularity)))}
        return added | {name: w * self._source(name, taste) for name, w in WEIGHTS.items()}

    def similar(self, item: int) -> Scores:
        return self.scores(Taste(np.array([item]), np.ones(1)), only=CLUSTER)

    def because(self, taste: Taste, item: int, source: str) -> int | None:
        """The item in the user's history that did most for this one, if the source has such."""
        if source != CLUSTER or not self.clusters:
            return None
        closeness = self.clusters.affinity(np.array([item]), np.ones(1))[taste.items]
        return int(taste.items[np.argmax(closeness * taste.strengths)])

    def _source(self, source: str, taste: Taste) -> np.ndarray:
        scores = np.zeros(len(self.popularity))
        if source == POPULAR:
            scores = self.popularity
        elif source == SOCIAL:
            scores[taste.social] = 1 / (1 + np.arange(len(taste.social)) / SOCIAL_HALF_RANK)
        elif self.clusters and len(taste.items):
            scores = self.clusters.affinity(taste.items, taste.strengths)
        return scores / (np.abs(scores).max(initial=0) or 1)

    def with_items(self, positions: np.ndarray, contents: Sequence[ItemContent]) -> Self:
        """A copy that also knows these items, which came after training."""
        added = int(np.count_nonzero(positions >= len(self.popularity)))
        return replace(
            self,
            popularity=np.pad(self.popularity, (0, added)),
            clusters=self.clusters and self.clusters.with_items(positions, contents),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        assert self.clusters
        clusters = {f"clusters.{name}": array for name, array in self.clusters.to_arrays().items()}
        return {"popularity": self.popularity} | clusters

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        clusters = {name.removeprefix("clusters."): array for name, array in arrays.items()}
        return cls(arrays["popularity"], Clusters.from_arrays(clusters))
