"""The items that resemble the user's: the PPSR paper's cluster neighbours, and each view alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppsr.arrays import Floats, Integers, Positions, StoredArrays
from ppsr.clustering.clusters import Clusters
from ppsr.clustering.fitting import fit_clusters
from ppsr.clustering.views import ItemContent
from ppsr.item_models import NOTHING, Sparse
from ppsr.ranking.context import CART, NEXT_STEP, SESSION, TIMED_KINDS, Context, by_length
from ppsr.ranking.data import TrainingData
from ppsr.ranking.sources import base
from ppsr.ranking.sources.base import Advice, Fitting, Priors, Source

CLUSTER = "cluster"
_SPANS = ("latest", "long")
# Training's questions have no dislikes, so this weight stays. It leaves the item that is nearest
# to a disliked one a twentieth of its odds.
AGAINST = -3.0
# No other source can speak for the neighbours of an item that nobody has liked yet.
NEAR_UNLIKED = 6.0


@dataclass(frozen=True, eq=False)
class Cluster(Source):
    """`digests` are of the content that each item was clustered or placed by."""

    name = CLUSTER
    reason = "Similar to items that you were interested in"
    reason_with_cause = "Similar to “{}”"

    clusters: Clusters
    digests: Integers

    @classmethod
    def fit(cls, data: TrainingData, fitting: Fitting) -> Self:
        found = fit_clusters(
            data.described(), data.audience(), fitting.clustering, fitting.progress
        )
        return cls(found, _digests_of(data.contents))

    def priors(self, kind: str) -> Priors:
        if kind in TIMED_KINDS:
            history, latest = base.usual(), base.usual(kind in (CART, NEXT_STEP, SESSION))
        else:
            history = base.part_of_blend(by_length(kind, (0, 0.2, 0.22, 0.24, 0.22)))
            latest = base.NO_WEIGHT
        views = {f"{view}, {span}": 0.0 for span in _SPANS for view in self.clusters.views}
        return (
            base.priors_of({"history": history, "latest": latest})
            | {"against": AGAINST, "near an unliked item": NEAR_UNLIKED}
            | views
        )

    def advise(self, context: Context) -> Advice | None:
        taste, leads = context.taste, context.leads
        if not len(taste.items):
            return None
        near = self.neighbours(taste.items, taste.strengths)
        against = self.neighbours(taste.items, np.maximum(-taste.strengths, 0))
        latest = self.neighbours(leads.items, leads.over("latest").weights[0])
        by_links = base.advice_from(
            *(Sparse(each.items, np.maximum(each.values, 0)[None]) for each in (near, latest))
        )
        spans = leads.over(*_SPANS).weights
        shares = spans / spans.sum(axis=1, keepdims=True).clip(min=1e-30)
        compare = self.clusters.comparison_with(leads.items, shares)
        of_unliked = shares[0 if context.has_times else 1] * self.clusters.is_unliked(leads.items)
        near_unliked = self.neighbours(leads.items, of_unliked)

        def signals(items: Positions) -> Floats:
            plain = against.at(items), near_unliked.at(items) * of_unliked.sum()
            by_view = compare(items)
            if taste.wants_seen:
                # An item would be most like itself, which is for the source `repeat` to say.
                by_view *= (items[:, None] != leads.items).all(axis=1)
            return np.concatenate([by_links.signals(items), plain, *by_view])

        return Advice(signals, by_links.proposed)

    def neighbours(self, items: Positions, weights: Floats) -> Sparse:
        """The weighted sum of their other neighbours' similarities to them, from -1 to 1."""
        (used,) = weights.nonzero()
        if not len(used):
            return NOTHING
        found = self.clusters.links.affinity(items[used], weights[used])
        return Sparse(found.items, base.scaled(found.values))

    def causes(self, context: Context, items: Positions) -> Positions:
        """The nearest among its neighbours or, if it has none there, by content."""
        taste, leads = context.taste, context.leads
        links = self.clusters.links.among(items, taste.items).T * taste.strengths[:, None]
        causes = base.strongest_causes(links, taste.items)
        if (causes < 0).any():
            each_alone = np.diag(leads.over("long").weights[0])
            alike = self.clusters.comparison_with(leads.items, each_alone)(items).sum(axis=1)
            alike[leads.items[:, None] == items] = 0
            causes = np.where(causes < 0, base.strongest_causes(alike, leads.items), causes)
        return causes

    def with_items(self, size: int, items: Positions, contents: Sequence[ItemContent]) -> Self:
        """An item whose content is the same stays where it is."""
        digests, latest = np.pad(self.digests, (0, size - len(self.digests))), _digests_of(contents)
        changed = np.flatnonzero(digests[items] != latest).tolist()
        if not changed:
            return self
        digests[items] = latest
        clusters = self.clusters.with_items(items[changed], [contents[i] for i in changed])
        return replace(self, clusters=clusters, digests=digests)

    def prepare(self) -> None:
        self.clusters.prepare()

    def to_arrays(self) -> StoredArrays:
        return self.clusters.to_arrays() | {"digests": self.digests}

    @classmethod
    def from_arrays(cls, arrays: StoredArrays) -> Self:
        return cls(Clusters.from_arrays(arrays), arrays["digests"])


def _digests_of(contents: Sequence[ItemContent]) -> Integers:
    return np.array([content.digest() for content in contents], np.int64)
