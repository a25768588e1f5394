"""A trained model, and the scores that it gives one user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppsr.clustering.clusters import Clusters
from ppsr.clustering.content import ItemContent
from ppsr.ranking import unrated
from ppsr.ranking.blend import PRIOR, Blend
from ppsr.ranking.factors import NO_FACTORS, Factors
from ppsr.ranking.picks import CLUSTER, COLLABORATIVE, POPULAR, SOCIAL, Scores, total
from ppsr.ranking.taste import NO_FURTHER, Further, Taste
from ppsr.vocabulary import Vocabulary

SOURCES = (SOCIAL, COLLABORATIVE, CLUSTER, POPULAR)
# The place in the social list at which an item's score has halved.
SOCIAL_HALF_RANK = 10
# The most of its score that an item loses for neighbouring disliked ones, whatever the weights.
DISLIKE_DAMPING = 0.5


@dataclass(frozen=True, eq=False)
class Model:
    """It holds nothing about any one user. Before the first training it is only popularity.

    Attributes:
        popularity: The sum of every user's strength for each item.
        digests: Of the content that each item was clustered or placed by.
        rated: The positions of the items that had any feedback.
    """

    popularity: np.ndarray
    clusters: Clusters | None = None
    factors: Factors = NO_FACTORS
    blend: Blend = PRIOR
    digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    rated: Vocabulary = field(default_factory=lambda: Vocabulary.of([]))

    def scores(
        self, taste: Taste, only: str | None = None, further: Further = NO_FURTHER
    ) -> Scores:
        """What each source adds to every item in the blend, or the one source named."""
        if only:
            return {only: self.source(only, taste, further)}
        weights = self.blend.including(further).for_taste(taste)
        scores = {}
        for name in (*SOURCES, *further):
            if weights[name] and name != CLUSTER:
                scores[name] = self.source(name, taste, further)
                scores[name] *= weights[name]
        if self.clusters and len(taste.items):
            others = total(scores, len(self.popularity))
            scores[CLUSTER] = self._cluster_share(taste, weights[CLUSTER], others)
        return scores

    def source(self, name: str, taste: Taste, further: Further = NO_FURTHER) -> np.ndarray:
        """One source's score for every item, scaled to at most 1 in size."""
        if name == POPULAR:
            return self._popular.copy()
        scores = np.zeros(len(self.popularity), np.float32)
        if name == SOCIAL:
            scores[taste.social] = 1 / (1 + np.arange(len(taste.social)) / SOCIAL_HALF_RANK)
        elif name == COLLABORATIVE:
            scores[self.factors.items.ids] = _scaled(self.factors.predict(taste))
        elif name == CLUSTER:
            items, affinities = self._neighbours(taste)
            scores[items] = affinities
        elif name in further:
            scores += further[name].scorer(taste)
            scores[taste.items] = 0
            scores /= scores.max(initial=0) or 1
        return scores

    def similar(self, item: int) -> Scores:
        return self.scores(Taste(np.array([item]), np.ones(1)), only=CLUSTER)

    def because(self, taste: Taste, item: int, source: str) -> int | None:
        """The item in the user's history that did most for this one, if the source has such."""
        if source == COLLABORATIVE:
            closeness = self.factors.closeness(item, taste.items)
        elif source == CLUSTER and self.clusters:
            closeness = self.clusters.similarities(item, taste.items)
        else:
            return None
        support = closeness * taste.strengths.clip(min=0) * (taste.items != item)
        return int(taste.items[support.argmax()]) if support.max(initial=0) > 0 else None

    @cached_property
    def _popular(self) -> np.ndarray:
        return _scaled(self.popularity).astype(np.float32)

    def _neighbours(self, taste: Taste) -> tuple[np.ndarray, np.ndarray]:
        """The unseen cluster neighbours of the history, and the user's affinity for each."""
        if not self.clusters:
            return taste.items[:0], np.zeros(0)
        affinities = self.clusters.affinity(taste.items, taste.strengths)
        affinities[taste.items] = 0
        items = np.flatnonzero(affinities != 0)
        return items, _scaled(affinities[items])

    def _cluster_share(self, taste: Taste, weight: float, others: np.ndarray) -> np.ndarray:
        """The weighted affinities, and the two things that they do even at a weight of 0."""
        items, affinities = self._neighbours(taste)
        share = np.zeros(len(others), np.float32)
        damping = DISLIKE_DAMPING * affinities.clip(max=0) * np.abs(others[items])
        share[items] = weight * affinities + damping
        waiting = (affinities > 0) & (self.rated.positions(items) < 0)
        if waiting.any():
            totals = others + share
            totals[taste.items] = 0
            newest_rated = self.rated.ids[-1] if len(self.rated) else -1
            lifted, lifts = unrated.lifts(totals, items[waiting], affinities[waiting], newest_rated)
            share[lifted] += lifts
        return share

    def with_items(self, positions: np.ndarray, contents: Sequence[ItemContent]) -> Self:
        """A copy that knows these new or edited items. Those with the same content stay put."""
        added = int(np.count_nonzero(positions >= len(self.popularity)))
        grown = replace(self, popularity=np.pad(self.popularity, (0, added))) if added else self
        if not self.clusters:
            return grown
        digests, latest = np.pad(self.digests, (0, added)), digests_of(contents)
        changed = np.flatnonzero(digests[positions] != latest).tolist()
        if not changed:
            return grown
        digests[positions] = latest
        clusters = self.clusters.with_items(positions[changed], [contents[i] for i in changed])
        return replace(grown, clusters=clusters, digests=digests)

    def to_arrays(self) -> dict[str, np.ndarray]:
        assert self.clusters
        arrays = {
            "popularity": self.popularity,
            "digests": self.digests,
            "rated": self.rated.ids,
        }
        for prefix, part in (
            ("clusters", self.clusters.to_arrays()),
            ("factors", self.factors.to_arrays()),
            ("blend", self.blend.weights),
        ):
            arrays |= {f"{prefix}.{name}": array for name, array in part.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        def part(prefix: str) -> dict[str, np.ndarray]:
            names = (name for name in arrays if name.startswith(prefix))
            return {name.removeprefix(prefix): arrays[name] for name in names}

        return cls(
            arrays["popularity"],
            Clusters.from_arrays(part("clusters.")),
            Factors.from_arrays(part("factors.")),
            Blend(part("blend.")),
            arrays["digests"],
            Vocabulary(arrays["rated"]),
        )


def digests_of(contents: Sequence[ItemContent]) -> np.ndarray:
    return np.array([content.digest() for content in contents], np.int64)


def _scaled(scores: np.ndarray) -> np.ndarray:
    return scores / (np.abs(scores).max(initial=0) or 1)
