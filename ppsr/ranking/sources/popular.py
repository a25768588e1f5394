"""The items with the most votes, of all time and of late."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppsr.arrays import Floats, Positions, StoredArrays
from ppsr.clustering.views import ItemContent
from ppsr.popularity import HOUR, Popularity
from ppsr.ranking import times
from ppsr.ranking.context import NO_HISTORY, TIMED_KINDS, Context, by_length
from ppsr.ranking.data import TrainingData
from ppsr.ranking.sources.base import Advice, Fitting, Priors, Source, part_of_blend, scaled
from ppsr.vocabulary import Vocabulary

POPULAR = "popular"
# In days. Training weighs each half-life, and so finds how fast a service's items age.
HALF_LIVES = (3, 10, 45, 365)
# The last is the same for all items. It lets a ranker tell a niche taste from a common one.
_OF_VOTES = ("share", "share beside a social list", "root", "log", "none", "log of the last item")
_FADED_PRIORS = (0.1, 0.225, 0.225, 0.05)


@dataclass(frozen=True, eq=False)
class Popular(Source):
    """Every model has this source, and it orders the items that no other proposes.

    Attributes:
        overall: The sum of each item's votes.
        faded: HALF_LIVES × items. It has no rows unless the feedback has times.
        now: The time of the newest feedback. Ages are measured from it, and not from the clock.
        backdated: From `times.backdate_bulk_loads`.
    """

    name = POPULAR
    reason = "Popular with other users"
    # All questions see the same rises and falls, so they are less evidence than their number.
    firmness = 12.0

    overall: Floats = field(default_factory=lambda: np.zeros(0))
    faded: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    now: float = 0.0
    backdated: Floats = field(default_factory=lambda: np.zeros((2, 0)))

    @classmethod
    def fit(cls, data: TrainingData, fitting: Fitting) -> Self:
        source = cls()
        if data.backdated is not None:
            source = cls(now=times.newest(data.actions["time"]), backdated=data.backdated)
        return source.with_votes(data.popularity(), data.items)

    def with_votes(self, votes: Popularity, items: Vocabulary) -> Self:
        """Those that came after `now` count as if they came just then."""
        if not self.now:
            return replace(
                self, overall=votes.overall(items), faded=np.zeros((0, len(items)), "f4")
            )
        cast_at = votes.hours.pks * float(HOUR)
        moved = votes.hours.positions(self.backdated[0])
        cast_at[moved[moved >= 0]] = self.backdated[1, moved >= 0]
        faded = votes.faded(items, (self.now - cast_at) / times.DAY, HALF_LIVES)
        return replace(self, overall=votes.overall(items), faded=faded)

    def with_items(self, size: int, items: Positions, contents: Sequence[ItemContent]) -> Self:
        if not (added := size - len(self.overall)):
            return self
        faded = np.pad(self.faded, ((0, 0), (0, added)))
        return replace(self, overall=np.pad(self.overall, (0, added)), faded=faded)

    def priors(self, kind: str) -> Priors:
        priors = dict.fromkeys(_OF_VOTES, 0.0)
        is_timed = kind in TIMED_KINDS
        if not is_timed:
            priors["share"] = part_of_blend(by_length(kind, (1, 0.4, 0.18, 0.06, 0.02)))[0]
            # It takes the place of that signal, since a social list does most of popularity's work.
            priors["share beside a social list"] = 0.1 * priors["share"]
        factor = is_timed * (1.6 if kind == NO_HISTORY else 1)
        for days, weight in zip(HALF_LIVES[: len(self.faded)], _FADED_PRIORS, strict=False):
            priors[f"log over {days} days"] = factor * weight
        return priors

    def advise(self, context: Context) -> Advice:
        return Advice(lambda items: self._signals(context, self._counts.take(items, axis=0).T))

    def typical_signals(self, context: Context) -> Floats:
        """Those of an item that users typically choose. Only more than that is a reason."""
        return self._signals(context, self._typical[:, None])[:, 0]

    def _signals(self, context: Context, counts: Floats) -> Floats:
        signals = np.zeros((len(_OF_VOTES) + len(self.faded), counts.shape[1]), np.float32)
        alone, beside_social, root, log, none, of_last = signals[: len(_OF_VOTES)]
        logs = np.log(1 + 10 * counts)
        log[:], none[:], signals[len(_OF_VOTES) :] = logs[0], counts[0] == 0, logs[1:]
        if len(context.sequence):
            of_last[:] = math.log1p(10 * self._counts.item(context.sequence[-1], 0))
        # With times the logs say it all, and more signals would only fit a few weeks' chance.
        if not context.has_times:
            share = beside_social if len(context.taste.social) else alone
            share[:] = counts[0] / self._most
            root[:] = np.sqrt(share)
        return signals

    @cached_property
    def _typical(self) -> Floats:
        shares = (self.lately / (self.lately.sum() or 1)).astype(np.float32)
        return np.asarray(np.expm1(shares @ np.log1p(self._counts)))

    @cached_property
    def lately(self) -> Floats:
        """Each item's votes of the last weeks or, without times, of all time. None is below 0."""
        return self.faded[2] if len(self.faded) else self.overall.clip(min=0)

    @cached_property
    def order(self) -> Positions:
        """Every item, by `merit`. Those that users are against come last."""
        return np.argsort(-self.merit - 1e-6 * self.overall.clip(max=0), kind="stable")

    @cached_property
    def overall_order(self) -> Positions:
        """Every item, by `overall`."""
        return np.argsort(-self.overall, kind="stable") if len(self.faded) else self.order

    @cached_property
    def _counts(self) -> Floats:
        """Items × counts: the overall votes and then the faded, each over its mean."""
        counts = np.vstack([self.overall.clip(min=0), self.faded], dtype=np.float32)
        means = counts.sum(axis=1) / max(np.count_nonzero(counts[0]), 1)
        return np.ascontiguousarray(counts.T / means.clip(min=1e-30), np.float32)

    @cached_property
    def _most(self) -> float:
        return float(self._counts[:, 0].max(initial=1e-30))

    @cached_property
    def merit(self) -> Floats:
        """From 0 to 1, by all the counts together."""
        return np.asarray(scaled(self._counts.T).mean(axis=0))

    @cached_property
    def voted(self) -> Positions:
        """As much of `order` as has any merit."""
        return self.order[: np.count_nonzero(self.merit)]

    def prepare(self) -> None:
        _ = self.voted, self.overall_order, self._typical

    def to_arrays(self) -> StoredArrays:
        arrays = {"overall": self.overall, "faded": self.faded, "backdated": self.backdated}
        return arrays | {"now": np.array(self.now)}

    @classmethod
    def from_arrays(cls, arrays: StoredArrays) -> Self:
        return cls(arrays["overall"], arrays["faded"], float(arrays["now"]), arrays["backdated"])
