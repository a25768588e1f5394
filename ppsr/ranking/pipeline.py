"""From a question to candidates, to their signals, to their scores. Every list is made this way."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ppsr.arrays import Floats, Positions
from ppsr.item_models import NOTHING, Sparse, Terms, distinct
from ppsr.ranking.context import Context
from ppsr.ranking.model import Model
from ppsr.ranking.scores import Filter, first_passing, top
from ppsr.ranking.sources.base import Source
from ppsr.ranking.sources.cluster import CLUSTER
from ppsr.ranking.sources.further import NO_FURTHER, Further, Outside
from ppsr.ranking.sources.popular import POPULAR

# No source speaks for the item: it only fills the list.
FALLBACK = "fallback"
# So many candidates are scored for a short list.
CANDIDATES = 160
# One in so many is there for its popularity.
POPULAR_EVERY = 8
LONG_PROPOSAL = 3000
# If the filters leave few items that are proposed or have votes, so many more are scored.
MOST_UNPROPOSED = 2000
# Held-out likes cannot speak for an item that has no votes, and it cannot earn any until it is
# shown. So the best of those that neighbour a user's likes get these places, counted from 0,
# whatever the weights are. The first is kept for new items.
UNRATED_PLACES = np.array([7, 17, 27, 37, 47])
DECIMALS = 4


class Ranked(NamedTuple):
    scores: Floats
    # Given indices into the scores: by source, how much lower each would be without it.
    shares: Callable[[Positions], Mapping[str, Floats]]

    def main_sources(self, indices: Positions) -> list[str]:
        """For each of these, the source that adds most to its score."""
        shares = {FALLBACK: np.zeros(len(indices)), **self.shares(indices)}
        names = list(shares)
        return [names[row] for row in np.argmax(list(shares.values()), axis=0).tolist()]


class Ranking(Protocol):
    """An order of the items for one request."""

    def candidates(self, passes: Filter, count: int) -> Positions:
        """Items that pass, among which the best `count` are likely to be. Ties go by this order."""

    def rank(self, items: Positions, shown: int | None = None) -> Ranked:
        """`shown` counts the earlier pages' items, if these are the candidates for a page."""


@dataclass(frozen=True)
class Listing:
    """A ranking by one source's ready scores. It has the items of `order`, which is best first."""

    source: str
    order: Positions
    scores_of: Callable[[Positions], Floats]

    @classmethod
    def of(cls, source: str, scores: Sparse) -> "Listing":
        """Of the items whose scores are over 0."""
        return cls(source, scores.items[top(scores.values, len(scores.items), 0)], scores.at)

    @classmethod
    def without_scores(cls, order: Positions) -> "Listing":
        return cls(FALLBACK, order, lambda items: np.zeros(len(items)))

    def candidates(self, passes: Filter, count: int) -> Positions:
        return first_passing(self.order, passes, count)

    def rank(self, items: Positions, shown: int | None = None) -> Ranked:
        scores = self.scores_of(items)
        return Ranked(scores, lambda indices: {self.source: scores[indices]})


class Blend:
    """A ranking by all of a model's sources, apart from those that it is `without`."""

    def __init__(
        self,
        model: Model,
        context: Context,
        further: Further = NO_FURTHER,
        without: Collection[str] = (),
    ) -> None:
        self.model, self.context = model, context
        without = {*without, *model.ranker(context.kind).without}
        self.sources = {
            name: source for name, source in _sources(model, further).items() if name not in without
        }
        given = {name: source.advise(context) for name, source in self.sources.items()}
        self.advice = {name: advice for name, advice in given.items() if advice}

    @property
    def gives_odds(self) -> bool:
        """Whether the scores are logs of odds. Otherwise they are a plain sum that starts at 0."""
        return self.model.has_times or self.model.ranker(self.context.kind).is_fitted

    def candidates(self, passes: Filter, count: int) -> Positions:
        """The best by a rough sum of the proposals, and then the most popular."""
        count, popular = max(2 * count, CANDIDATES), self.model.popular
        proposals = (each for advice in self.advice.values() for each in advice.proposed)
        rough = Sparse.summed([_shortened(each, passes, count) for each in proposals])
        (passing,) = (passes(rough.items) & (rough.values > 0)).nonzero()
        proposed, room = rough.items[passing], count - count // POPULAR_EVERY
        found = proposed[top(rough.values[passing] + popular.merit[proposed], room)]
        order = popular.order if POPULAR in self.sources else self.model.every_item
        others = first_passing(order, passes, count - len(found))
        # Under a narrow filter, the best items may have no source's proposal and no votes.
        is_narrow = len(found) < room and len(passing) < int((rough.values > 0).sum()) / 2
        if is_narrow and not popular.merit[others].all():
            others = first_passing(order, passes, len(others) + MOST_UNPROPOSED)
        near = self._neighbours
        unrated = near.items[self._unrated(near.items, near.values, passes)]
        return distinct(np.concatenate([found, others, unrated]))

    def signals(self, items: Positions) -> dict[str, Floats]:
        """By source: signals × items."""
        return {name: advice.signals(items) for name, advice in self.advice.items()}

    def rank(self, items: Positions, shown: int | None = None) -> Ranked:
        kind = self.context.kind
        ranker = self.model.ranker(kind)
        matrices = {name: self.model.matrix(self.sources[name], kind) for name in self.advice}
        parts = {name: matrices[name] @ found for name, found in self.signals(items).items()}
        sums = sum(parts.values(), ranker.start(self.context.facts) + np.zeros(len(items), "f4"))
        # Equal signals must give equal scores, wherever in a matrix the items happen to stand.
        exact = ranker.scores(sums)
        unlifted = exact.round(DECIMALS)
        lifts = self._lifts(items, unlifted, shown)

        def shares(indices: Positions) -> dict[str, Floats]:
            own = {name: part.take(indices, axis=1) for name, part in parts.items()}
            if POPULAR in own:
                typical = self.model.popular.typical_signals(self.context)
                own[POPULAR] = own[POPULAR] - (matrices[POPULAR] @ typical)[:, None]
            if not own:
                return {}
            each_left_out = ranker.scores(sums.take(indices, axis=1) - np.array(list(own.values())))
            found = dict(zip(own, (exact[indices] - each_left_out).round(DECIMALS), strict=True))
            if POPULAR in found:
                # A tiny floor keeps `popular` as the reason when no other source scores.
                has_votes = self.model.popular.overall[items[indices]] > 0
                found[POPULAR] = found[POPULAR].clip(min=1e-6) * has_votes
            if lifts.any():
                found[CLUSTER] = found[CLUSTER] + lifts[indices]
            return found

        return Ranked(unlifted + lifts, shares)

    def best(self, passes: Filter, n: int) -> Positions:
        """The first `n` items of a list that has no rules."""
        items = self.candidates(passes, n)
        return items[top(self.rank(items, shown=0).scores, n)]

    @property
    def _neighbours(self) -> Sparse:
        """Of the user's history."""
        return self.advice[CLUSTER].proposed[0] if CLUSTER in self.advice else NOTHING

    def _unrated(
        self, items: Positions, closeness: Floats, passes: Filter | None = None
    ) -> Positions:
        """Indices of the neighbours without votes that have the best claims to UNRATED_PLACES."""
        (waiting,) = ((closeness > 0) & (self.model.popular.overall.take(items) == 0)).nonzero()
        if not len(waiting):
            return np.asarray(waiting)
        if passes:
            waiting = waiting[passes(items[waiting])]
        # New ones go first. Of equals, the latest has had the least chance.
        is_new = items[waiting] >= self.model.first_new
        claims = 2.0 * is_new + closeness[waiting] + 1e-15 * items[waiting]
        return np.asarray(waiting[top(claims, len(UNRATED_PLACES))])

    def _lifts(self, items: Positions, scores: Floats, shown: int | None) -> Floats:
        """What the unrated items need to reach the UNRATED_PLACES."""
        lifts = np.zeros(len(items), np.float32)
        if shown is None or self.model.popular.overall.take(items).all():
            return lifts
        chosen = self._unrated(items, self._neighbours.at(items))
        has_new = (items[chosen] >= self.model.first_new).any()
        places = UNRATED_PLACES[0 if has_new else 1 :] - shown
        for index, place in zip(
            chosen, places[(places >= 0) & (places < len(items))], strict=False
        ):
            needed = np.partition(scores + lifts, -place - 1)[-place - 1] + 10.0**-DECIMALS
            lifts[index] = max(needed - scores[index], 0)
        return lifts


def _shortened(proposed: Sparse, passes: Filter, count: int) -> Terms:
    """Of a long proposal only the best are kept, if `count` of those pass."""
    items, values = proposed.items, proposed.values
    if len(items) <= max(LONG_PROPOSAL, 2 * count):
        return items, values
    kept = np.argpartition(values, -2 * count)[-2 * count :]
    if np.count_nonzero(passes(items[kept])) < count:
        kept = np.union1d(kept, passes(items).nonzero()[0])
    return items[kept], values[kept]


def alone(model: Model, context: Context, name: str, further: Further = NO_FURTHER) -> Listing:
    """What one source proposes, in its own order. One that the model lacks proposes nothing."""
    if name == POPULAR:
        popular = model.popular
        return Listing(name, popular.voted, popular.merit.take)
    source = _sources(model, further).get(name)
    return Listing.of(name, source.alone(context) if source else NOTHING)


def _sources(model: Model, further: Further) -> dict[str, Source]:
    own = {source.name: source for source in model.sources}
    return own | {name: Outside(name, source) for name, source in further.items()}
