"""A trained model: its sources, and the scores that their blend gives."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.clustering.clusters import Clusters
from ppsr.clustering.views import ItemContent
from ppsr.feedback import Taste
from ppsr.item_models import NO_FACTORS, NOTHING, Factors, Sparse, entries_among
from ppsr.popularity import Popularity
from ppsr.ranking import timing
from ppsr.ranking.blends import (
    CLUSTER,
    COLLABORATIVE,
    NO_FURTHER,
    POPULAR,
    PRIOR,
    SOCIAL,
    SOURCES,
    Blend,
    Further,
    prior_weights,
)
from ppsr.ranking.scores import ORDINARY, Scores, top, total
from ppsr.ranking.timing import REPEAT, Signals, Timing
from ppsr.vocabulary import Vocabulary

# The place in the social list at which an item's score has halved.
SOCIAL_HALF_RANK = 10
# The most of its score that an item loses for neighbouring disliked ones, whatever the weights.
DISLIKE_DAMPING = 0.5
# Where there are no times to fit them on: how far `recent` outweighs a stored history, and the
# weight of what the user has had again and again. The other sources' weights add up to 1.
RECENT_SHARE = 0.7
REPEAT_WEIGHT = 2.0


@dataclass(frozen=True, eq=False)
class Model:
    """It holds nothing about any one user. Before the first training it is only popularity.

    Attributes:
        popularity: The sum of each item's votes.
        digests: Of the content that each item was clustered or placed by.
        rated: The positions of the items that had any feedback.
        first_new: The position from which items are new: added since the training, or in a later
            write than the last rated item.
        timing: If the feedback had usable times. Its weights then take the place of `blend`.
        bought_together: Items × items, how much they share orders. It lacks the items added since.
    """

    popularity: Floats
    clusters: Clusters | None = None
    factors: Factors = NO_FACTORS
    blend: Blend = PRIOR
    digests: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    rated: Vocabulary = field(default_factory=lambda: Vocabulary.of([]))
    first_new: int = 0
    timing: Timing | None = None
    bought_together: csr_array = field(default_factory=lambda: csr_array((0, 0)))

    def scores(
        self,
        taste: Taste,
        only: str | None = None,
        further: Further = NO_FURTHER,
        without: Collection[str] = (),
    ) -> Scores:
        """What each source adds to every item in the blend, or the one source named."""
        if only:
            return {only: self.source(only, taste, further)}
        affinities = self._affinities(taste)
        blended = self._timed_scores if self.timing else self._untimed_scores
        scores = blended(taste, further, affinities)
        if len(affinities.items):
            self._adjust(scores, taste, affinities)
        left_out = {*without, ORDINARY} if POPULAR in without else without
        return {name: added for name, added in scores.items() if name not in left_out}

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.popularity)

    def _untimed_scores(
        self, taste: Taste, further: Further, affinities: Sparse
    ) -> dict[str, Floats | Sparse]:
        weights = self.blend.including(further).for_taste(taste)
        names = [name for name in (*SOURCES, *further) if weights[name] or name == CLUSTER]
        scores = {
            name: affinities if name == CLUSTER else self._source(name, taste, further)
            for name in names
        }
        if len(taste.recent) and len(taste.items) > len(taste.recent):
            # A long history would drown the few items that the user is looking at now.
            alone = Taste(taste.recent, np.ones(len(taste.recent)))
            for name in {COLLABORATIVE, CLUSTER}.intersection(names):
                mixed = self._dense(scores[name])
                mixed += RECENT_SHARE * (self.source(name, alone) - mixed)
                mixed[taste.items] = 0
                scores[name] = Sparse.of(mixed)
        weighted = {name: added * weights[name] for name, added in scores.items()}
        if taste.wants_seen:
            weighted[REPEAT] = self._source(REPEAT, taste, further) * REPEAT_WEIGHT
        return weighted

    def _timed_scores(
        self, taste: Taste, further: Further, affinities: Sparse
    ) -> dict[str, Floats | Sparse]:
        assert self.timing
        question = timing.question_of(taste)
        weights = self.timing.weights[question]
        if not weights.keys() >= further.keys():
            weights = {**prior_weights(question, further), **weights}
        parts = {CLUSTER: NOTHING}
        for name, (items, values) in self.signals(taste, further, affinities).items():
            source = name.partition(".")[0]
            added = Sparse(items, weights[name].astype(np.float32) @ values)
            parts[source] = parts.get(source, NOTHING).plus(added, self.size)
        # What a source gives to the average choice is no reason for any one item.
        for source, added in parts.items():
            usual = float(added.values @ self.timing.shares.take(added.items))
            parts[source] = Sparse(added.items, added.values, -usual)
        popular, ordinary = self.timing.popular_scores(question)
        shift = sum(added.common for added in parts.values())
        return {POPULAR: popular, **parts, ORDINARY: ordinary - shift}

    def signals(
        self, taste: Taste, further: Further, affinities: Sparse | None = None
    ) -> dict[str, Signals]:
        """Every source's signals for this user, by name, apart from popularity's."""
        assert self.timing
        found = self.timing.signals(taste)
        for name in (SOCIAL,) * bool(len(taste.social)) + tuple(further):
            found[name] = Signals.of(self._source(name, taste, further))
        # A history of nothing but dislikes counts as none, and speaks for no item.
        if len(taste.actions) or len(taste.recent):
            found[COLLABORATIVE] = Signals.of(self._collaborative(taste))
            found[CLUSTER] = Signals.of(affinities or self._affinities(taste))
        if len(taste.recent):
            latest = Taste(taste.recent, timing.step_weights(len(taste.recent)))
            found[f"{CLUSTER}.recent"] = Signals.of(self._affinities(latest))
        return found

    def source(self, name: str, taste: Taste, further: Further = NO_FURTHER) -> Floats:
        """One source's score for every item, scaled to at most 1 in size."""
        return self._dense(self._source(name, taste, further))

    def _dense(self, scores: Floats | Sparse) -> Floats:
        return scores.dense(self.size) if isinstance(scores, Sparse) else scores

    def _source(self, name: str, taste: Taste, further: Further) -> Floats | Sparse:
        if name == POPULAR:
            return _scaled(self.timing.popularity[1]) if self.timing else self._popular.copy()
        if name == COLLABORATIVE:
            return self._collaborative(taste)
        if name == CLUSTER:
            return self._affinities(taste)
        if name == SOCIAL:
            ranks = taste.social.argsort()
            return Sparse(taste.social[ranks], 1 / (1 + ranks.astype("f4") / SOCIAL_HALF_RANK))
        scores = np.zeros(self.size, np.float32)
        if name == REPEAT:
            # Without times to learn from, only having had an item again speaks for another time.
            items, own = np.unique(taste.actions["item"], return_inverse=True)
            uses = np.bincount(own, taste.actions["uses"])
            scores[items] = np.sqrt(_scaled((uses - 1).clip(min=0)))
        elif self.timing and name in self.timing.tables:
            if signals := self.timing.signals(taste).get(name):
                scores[signals.items] = signals.values[0]
        elif name in further:
            scores += further[name].scorer(taste)
            scores[taste.items] = 0
            scores /= scores.max(initial=0) or 1
        return scores

    def similar(self, items: Positions) -> Sparse:
        """How similar each of their cluster neighbours is to these items."""
        return self._affinities(Taste(items, np.ones(len(items))))

    def because(self, taste: Taste, items: Positions, source: str) -> Positions:
        """For each item, the one in the user's history that did most for it, or -1."""
        if self.timing and source in self.timing.tables:
            own, weights = self.timing.leads(taste, source)
            links = entries_among(self.timing.tables[source], own, items, self.size)
            return _strongest_causes(len(items), links[1], own, links[0], links[2], weights)
        own, weights = taste.items, taste.strengths
        if source == CLUSTER and self.clusters:
            rows, columns, values = self.clusters.links.among(items, own)
            return _strongest_causes(len(items), rows, own, columns, values, weights)
        liked = top(weights, timing.MOST_INTERESTS, above=0)
        if source != COLLABORATIVE or not len(liked):
            return np.full(len(items), -1)
        own, weights = own[liked], weights[liked]
        support = self.factors.closeness(items, own) * weights * (items[:, None] != own)
        return np.where(support.max(axis=1) > 0, own[support.argmax(axis=1)], -1)

    @cached_property
    def _popular(self) -> Floats:
        return _scaled(self.popularity).astype(np.float32)

    @cached_property
    def _is_unrated(self) -> Mask:
        unrated = np.ones(self.size, bool)
        unrated[self.rated.pks] = False
        return unrated

    def _collaborative(self, taste: Taste) -> Sparse:
        return Sparse(self.factors.items.pks, _scaled(self.factors.predict(taste)))

    def _affinities(self, taste: Taste) -> Sparse:
        """The user's affinity, from -1 to 1, for each unseen cluster neighbour of their history."""
        if not (self.clusters and len(taste.items)):
            return NOTHING
        found = self.clusters.links.affinity(taste.items, taste.strengths)
        return Sparse(found.items, _scaled(found.values))

    def _adjust(self, scores: dict[str, Floats | Sparse], taste: Taste, near: Sparse) -> None:
        """The two things that cluster neighbours do at any weight, added to their source."""
        items, affinities, share = near.items, near.values, scores[CLUSTER]
        (against,) = (affinities < 0).nonzero()
        (waiting,) = ((affinities > 0) & self._is_unrated.take(items)).nonzero()
        if not (len(against) or len(waiting)):
            return
        assert isinstance(share, Sparse)
        totals, changes = total(scores, self.size), np.zeros(len(items), np.float32)
        if len(against):
            others = totals[items[against]] - share[items[against]]
            changes[against] = DISLIKE_DAMPING * affinities[against] * np.abs(others)
            totals[items[against]] += changes[against]
        if len(waiting):
            totals[taste.recent if taste.wants_seen and self.timing else taste.items] = 0
            lifted, lifts = _lifts(totals, items[waiting], affinities[waiting], self.first_new)
            changes[items.searchsorted(lifted)] = lifts
        scores[CLUSTER] = share.plus(Sparse(items, changes), self.size)

    def prepare(self) -> None:
        """Works out now what the first request, or the first new item, would have to."""
        _ = self._popular, self._is_unrated, self.factors.gram
        for question in self.timing.weights if self.timing else ():
            assert self.timing
            self.timing.popular_scores(question)
        if self.clusters:
            self.clusters.prepare()

    def with_popularity(self, votes: Popularity, items: Vocabulary) -> Self:
        """A copy with these votes in the place of those that it was trained on."""
        sources = self.timing and self.timing.with_popularity(votes, items)
        return replace(self, popularity=votes.overall(items), timing=sources)

    def grown(self, size: int) -> Self:
        """A copy with room for so many items. `with_items` has to place the new ones."""
        if not (added := size - self.size):
            return self
        sources = self.timing and self.timing.grown(added)
        return replace(self, popularity=np.pad(self.popularity, (0, added)), timing=sources)

    def with_items(self, positions: Positions, contents: Sequence[ItemContent]) -> Self:
        """A copy that knows these new or edited items. Those with the same content stay put."""
        grown = self.grown(max(self.size, int(positions.max(initial=-1)) + 1))
        if not self.clusters:
            return grown
        digests = np.pad(self.digests, (0, grown.size - len(self.digests)))
        latest = digests_of(contents)
        changed = np.flatnonzero(digests[positions] != latest).tolist()
        if not changed:
            return grown
        digests[positions] = latest
        clusters = self.clusters.with_items(positions[changed], [contents[i] for i in changed])
        return replace(grown, clusters=clusters, digests=digests)


def digests_of(contents: Sequence[ItemContent]) -> Integers:
    """A number for each item's content, which an edit changes."""
    return np.array([content.digest() for content in contents], np.int64)


def _strongest_causes(
    count: int, items: Positions, own: Positions, leads: Positions, links: Floats, weights: Floats
) -> Positions:
    """For `count` items, the `own` item whose weighted link to it is strongest, or -1.

    `items`, `leads` and `links` have an entry for each link. A lead is an index into `own`.
    """
    support, causes = links * weights[leads], np.full(count, -1)
    order = np.lexsort((-leads, support))
    order = order[support[order] > 0]
    # Where an item is assigned to twice, the later assignment stands.
    causes[items[order]] = own[leads[order]]
    return causes


def _scaled(scores: Floats) -> Floats:
    return scores / (np.abs(scores).max(initial=0) or 1)


# Held-out likes cannot speak for an item that nobody has rated, and it cannot earn any until it is
# shown. So the best of those that neighbour a user's likes get these places, whatever the weights
# are. They are counted from 0.
# The first is kept for new items.
UNRATED_PLACES = np.array([7, 17, 27, 37, 47])


def _lifts(
    totals: Floats, unrated: Positions, affinities: Floats, first_new: int
) -> tuple[Positions, Floats]:
    """Which of the `unrated` items get a place, and what that adds to their `totals`."""
    is_new = unrated >= first_new
    places = UNRATED_PLACES if is_new.any() else UNRATED_PLACES[1:]
    # Of equals, the latest has had the least chance.
    chosen = unrated[np.lexsort((-unrated, -affinities, ~is_new))[: len(places)]]
    leaders = totals[top(totals, UNRATED_PLACES[-1] + 1, above=0)]
    # Each lifted item moves those after it down by one.
    overtaken = places[: len(chosen)] - np.arange(len(chosen))
    needed = np.append(leaders, 0)[np.minimum(overtaken, len(leaders))] * 1.0001 + 1e-6
    return chosen, np.maximum(needed - totals[chosen], 0)
