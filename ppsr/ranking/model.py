"""A trained model: its sources, their blend, and the best items by the scores that they give."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions, StoredArrays
from ppsr.clustering.clusters import Clusters
from ppsr.clustering.views import ItemContent
from ppsr.feedback import Taste
from ppsr.item_models import NO_FACTORS, Factors
from ppsr.vocabulary import Vocabulary

SOCIAL = "social"
COLLABORATIVE = "collaborative"
CLUSTER = "cluster"
POPULAR = "popular"
TRENDING = "trending"
# No source speaks for the item: it only fills the list.
FALLBACK = "fallback"

_STRIPES = 512

# What each source adds to every item's score.
Scores = Mapping[str, Floats]


Scorer = Callable[[Taste], Floats]


@dataclass(frozen=True)
class FurtherSource:
    """A source that lives outside the model."""

    scorer: Scorer
    # Its weight with no history and with a long one, until training has measured it.
    prior: tuple[float, float]


Further = Mapping[str, FurtherSource]
NO_FURTHER: Further = MappingProxyType({})


@dataclass(frozen=True)
class Pick:
    item: int
    score: float
    source: str


def best(scores: Scores, allowed: Mask, n: int, *, fill: bool = True) -> list[Pick]:
    """Up to `n` allowed items, best first. Ties go to the earlier position.

    Without `fill`, only items with a positive score are taken.
    """
    totals = total(scores, len(allowed))
    totals[~allowed] = -np.inf
    chosen = top(totals, n, above=-np.inf if fill else 0).tolist()
    return [Pick(item, float(totals[item]), _main_source(scores, item)) for item in chosen]


def total(scores: Scores, size: int) -> Floats:
    """Each item's score, summed over the sources."""
    totals = np.zeros(size, np.result_type(np.float32, *scores.values()))
    for added in scores.values():
        totals += added
    return totals


def top(values: Floats, n: int, above: float = -np.inf) -> Positions:
    """The positions of up to `n` values over `above`, largest first and then earliest first."""
    if n < _STRIPES < len(values):
        # The nth largest of any n or more values is a cheap bound, which few others pass.
        stripes = values[: len(values) // _STRIPES * _STRIPES].reshape(-1, _STRIPES)
        bound = np.partition(stripes.max(axis=0), -n)[-n]
        items = np.flatnonzero(values >= bound if bound > above else values > above)
    else:
        items = np.flatnonzero(values > above)
    if len(items) > 4 * n:
        items = items[values[items] >= np.partition(values[items], -n)[-n]]
    return items[np.argsort(-values[items], kind="stable")[:n]]


def _main_source(scores: Scores, item: int) -> str:
    shares = {source: added[item] for source, added in scores.items() if added[item] > 0}
    return max(shares, key=shares.__getitem__, default=FALLBACK)


# The numbers of likes at which weights are picked. Those in between are interpolated.
LENGTHS = (0, 1, 3, 10, 25)
_KNOTS = np.log1p(LENGTHS)


@dataclass(frozen=True)
class Blend:
    """For each source, a row of weights for users without a social list and one for those with.

    They differ because the list does most of popularity's work.
    """

    weights: Mapping[str, Floats]

    def for_taste(self, taste: Taste) -> dict[str, float]:
        """Each source's weight for this user, interpolated by their number of likes."""
        place, row = np.log1p(taste.length), int(len(taste.social) > 0)
        return {
            name: float(np.interp(place, _KNOTS, rows[row])) for name, rows in self.weights.items()
        }

    def including(self, further: Further) -> "Blend":
        """With its prior weight for each of these sources that training has not weighed."""
        priors = {
            name: np.tile(np.interp(_KNOTS, _KNOTS[[0, -1]], source.prior), (2, 1))
            for name, source in further.items()
            if name not in self.weights
        }
        return Blend({**self.weights, **priors})


# What serves until there is evidence, and what scant evidence is shrunk towards.
PRIOR = Blend(
    {
        SOCIAL: np.array([[0.0, 0.00, 0.00, 0.00, 0.00], [0.95, 0.57, 0.41, 0.19, 0.05]]),
        COLLABORATIVE: np.array([[0.0, 0.40, 0.60, 0.70, 0.76], [0.00, 0.29, 0.43, 0.59, 0.74]]),
        CLUSTER: np.array([[0.0, 0.20, 0.22, 0.24, 0.22], [0.00, 0.11, 0.14, 0.21, 0.20]]),
        POPULAR: np.array([[1.0, 0.40, 0.18, 0.06, 0.02], [0.05, 0.03, 0.02, 0.01, 0.01]]),
    }
)


class UnknownFormat(ValueError):
    pass


# Of a stored model. Raise it with any change that an earlier release would misread.
FORMAT = 1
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

    popularity: Floats
    clusters: Clusters | None = None
    factors: Factors = NO_FACTORS
    blend: Blend = PRIOR
    digests: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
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

    def source(self, name: str, taste: Taste, further: Further = NO_FURTHER) -> Floats:
        """One source's score for every item, scaled to at most 1 in size."""
        if name == POPULAR:
            return self._popular.copy()
        scores = np.zeros(len(self.popularity), np.float32)
        if name == SOCIAL:
            scores[taste.social] = 1 / (1 + np.arange(len(taste.social)) / SOCIAL_HALF_RANK)
        elif name == COLLABORATIVE:
            scores[self.factors.items.pks] = _scaled(self.factors.predict(taste))
        elif name == CLUSTER:
            items, affinities = self._neighbours(taste)
            scores[items] = affinities
        elif name in further:
            scores += further[name].scorer(taste)
            scores[taste.items] = 0
            scores /= scores.max(initial=0) or 1
        return scores

    def similar(self, item: int) -> Scores:
        """How similar each of its cluster neighbours is to this item."""
        return self.scores(Taste(np.array([item]), np.ones(1)), only=CLUSTER)

    def because(self, taste: Taste, item: int, source: str) -> int | None:
        """The item in the user's history that did most for this one, if the source has such."""
        if source == COLLABORATIVE:
            closeness = self.factors.closeness(item, taste.items)
        elif source == CLUSTER and self.clusters:
            closeness = self.clusters.links.similarities(item, taste.items)
        else:
            return None
        support = closeness * taste.strengths.clip(min=0) * (taste.items != item)
        return int(taste.items[support.argmax()]) if support.max(initial=0) > 0 else None

    @cached_property
    def _popular(self) -> Floats:
        return _scaled(self.popularity).astype(np.float32)

    def _neighbours(self, taste: Taste) -> tuple[Positions, Floats]:
        """The unseen cluster neighbours of the history, and the user's affinity for each."""
        if not self.clusters:
            return taste.items[:0], np.zeros(0)
        affinities = self.clusters.links.affinity(taste.items, taste.strengths)
        affinities[taste.items] = 0
        items = np.flatnonzero(affinities != 0)
        return items, _scaled(affinities[items])

    def _cluster_share(self, taste: Taste, weight: float, others: Floats) -> Floats:
        """The weighted affinities, and the two things that they do even at a weight of 0."""
        items, affinities = self._neighbours(taste)
        share = np.zeros(len(others), np.float32)
        damping = DISLIKE_DAMPING * affinities.clip(max=0) * np.abs(others[items])
        share[items] = weight * affinities + damping
        waiting = (affinities > 0) & (self.rated.positions(items) < 0)
        if waiting.any():
            totals = others + share
            totals[taste.items] = 0
            newest_rated = self.rated.pks[-1] if len(self.rated) else -1
            lifted, lifts = _lifts(totals, items[waiting], affinities[waiting], newest_rated)
            share[lifted] += lifts
        return share

    def with_items(self, positions: Positions, contents: Sequence[ItemContent]) -> Self:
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

    def to_bytes(self, items: Vocabulary) -> bytes:
        """The model and its items as an .npz file. Raises ValueError if a value is not finite."""
        assert self.clusters
        arrays: dict[str, Any] = {
            "format": np.array(FORMAT),
            "items": items.pks,
            "popularity": self.popularity,
            "digests": self.digests,
            "rated": self.rated.pks,
        }
        for prefix, part in (
            ("clusters", self.clusters.to_arrays()),
            ("factors", self.factors.to_arrays()),
            ("blend", self.blend.weights),
        ):
            arrays |= {f"{prefix}.{name}": array for name, array in part.items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("The model holds a value that is not finite.")
        np.savez(stored := io.BytesIO(), **arrays)
        return stored.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes | memoryview) -> tuple[Self, Vocabulary]:
        """What `to_bytes` was given. Raises UnknownFormat for a model of a later release."""
        arrays = dict(np.load(io.BytesIO(stored)))
        if not 1 <= arrays["format"] <= FORMAT:
            raise UnknownFormat(
                f"The model has format {arrays['format']}, and this release reads up to {FORMAT}. "
                "Upgrade PPSR, or run `ppsr train --force`."
            )

        def part(prefix: str) -> StoredArrays:
            names = (name for name in arrays if name.startswith(prefix))
            return {name.removeprefix(prefix): arrays[name] for name in names}

        model = cls(
            arrays["popularity"],
            Clusters.from_arrays(part("clusters.")),
            Factors.from_arrays(part("factors.")),
            Blend(part("blend.")),
            arrays["digests"],
            Vocabulary(arrays["rated"]),
        )
        return model, Vocabulary(arrays["items"])


def digests_of(contents: Sequence[ItemContent]) -> Integers:
    """A number for each item's content, which an edit changes."""
    return np.array([content.digest() for content in contents], np.int64)


def _scaled(scores: Floats) -> Floats:
    return scores / (np.abs(scores).max(initial=0) or 1)


# Held-out likes cannot speak for an item that nobody has rated, and it cannot earn any until it is
# shown. So the best of those that neighbour a user's likes get these places, whatever the weights
# are. They are counted from 0.
# The first is kept for new items: those that came after every rated one.
UNRATED_PLACES = np.array([7, 17, 27, 37, 47])


def _lifts(
    totals: Floats, unrated: Positions, affinities: Floats, newest_rated: int
) -> tuple[Positions, Floats]:
    """Which of the `unrated` items get a place, and what that adds to their `totals`."""
    is_new = unrated > newest_rated
    places = UNRATED_PLACES if is_new.any() else UNRATED_PLACES[1:]
    # Of equals, the latest has had the least chance.
    chosen = unrated[np.lexsort((-unrated, -affinities, ~is_new))[: len(places)]]
    leaders = totals[top(totals, UNRATED_PLACES[-1] + 1, above=0)]
    # Each lifted item moves those after it down by one.
    overtaken = places[: len(chosen)] - np.arange(len(chosen))
    needed = np.pad(leaders, (0, UNRATED_PLACES[-1] + 1))[overtaken] * 1.0001 + 1e-6
    return chosen, np.maximum(needed - totals[chosen], 0)
