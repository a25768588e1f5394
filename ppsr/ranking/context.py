"""What a request asks, in the form that every source reads."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from ppsr.arrays import Floats, Positions
from ppsr.feedback import Taste
from ppsr.ranking.scores import top
from ppsr.ranking.times import VISIT_GAP

# The kinds of question. Each has a ranker of its own. These are for feedback with times.
TIMED_KINDS = ("no history", "next order", "discovery", "cart", "next step", "session")
NO_HISTORY, NEXT_ORDER, DISCOVERY, CART, NEXT_STEP, SESSION = TIMED_KINDS
# Without times, a question is of the kind whose number of likes is nearest to the user's.
LENGTHS = (0, 1, 3, 10, 25)
UNTIMED_KINDS = tuple(f"{length} like{'s' * (length != 1)}" for length in LENGTHS)
# Whose ranker serves a kind that had too few questions. A service may have carts or visits to learn
# from and not both, or only short histories.
STAND_INS: dict[str, tuple[str, ...]] = {CART: (NEXT_STEP,), NEXT_STEP: (CART,)}
STAND_INS |= {kind: UNTIMED_KINDS[n - 1 : 0 : -1] for n, kind in enumerate(UNTIMED_KINDS) if n > 1}

# How a history's items are weighed: the last alone, fading fast, fading slowly, and `recent` alone.
SPANS = ("last", "latest", "long", "recent")
FAST_DECAY, SLOW_DECAY = 0.4, 0.9
# These bound a request's cost.
MOST_STEPS, VISIT_STEPS = 30, 5
# Without times, how much of a history its `recent` items make up.
RECENT_SHARE = 0.7


class Leads(NamedTuple):
    """The user's items that a source starts from. An item may come more than once."""

    items: Positions
    # Spans × items.
    weights: Floats

    def over(self, *spans: str) -> "Leads":
        """With only these of the SPANS."""
        return Leads(self.items, self.weights.take(_rows_of(spans), axis=0))


@cache
def _rows_of(spans: tuple[str, ...]) -> Positions:
    return np.array([SPANS.index(span) for span in spans])


@dataclass(frozen=True)
class Context:
    """A taste, and what the sources work out from it."""

    taste: Taste
    has_times: bool

    @classmethod
    def of_request(cls, taste: Taste, has_times: bool, clock: float) -> Self:
        """With times, a visit that is still going on stands in for missing `recent` items.

        Without times, a long history must not drown the few items that the user is looking at.
        """
        if has_times and not len(taste.recent):
            last = taste.actions[-VISIT_STEPS:]
            in_visit = (last["time"] > clock - VISIT_GAP) & (last["order"] == 0)
            taste = replace(taste, recent=last["item"][in_visit])
        elif not has_times and len(taste.recent):
            is_older = (taste.strengths > 0) & ~np.isin(taste.items, taste.recent)
            allowance = len(np.unique(taste.recent)) * (1 - RECENT_SHARE) / RECENT_SHARE
            factor = allowance / max(taste.strengths[is_older].sum(), allowance)
            taste = replace(taste, strengths=taste.strengths * np.where(is_older, factor, 1))
        return cls(taste, has_times)

    @cached_property
    def kind(self) -> str:
        """One of TIMED_KINDS or UNTIMED_KINDS."""
        taste = self.taste
        if not self.has_times:
            distances = np.abs(np.log1p(LENGTHS[1:]) - np.log1p(taste.length))
            return UNTIMED_KINDS[1 + distances.argmin() if taste.length else 0]
        if not len(taste.actions):
            return SESSION if len(taste.recent) else NO_HISTORY
        if not len(taste.recent):
            return NEXT_ORDER if taste.wants_seen else DISCOVERY
        return NEXT_STEP if taste.recent[-1] == taste.actions["item"][-1] else CART

    @cached_property
    def sequence(self) -> Positions:
        """What the user has done, oldest first. A `recent` item that is stored too comes once."""
        stored, recent = self.taste.actions["item"], self.taste.recent
        named, end = set(recent.tolist()), len(stored)
        while self.kind == NEXT_STEP and end > max(len(stored) - len(recent), 0):
            if stored[end - 1] not in named:
                break
            end -= 1
        return np.append(stored[:end], recent)

    @cached_property
    def leads(self) -> Leads:
        """Over all of the SPANS. Without times there is only the long one, of the strongest."""
        taste = self.taste
        if not self.has_times:
            strongest = top(taste.strengths, MOST_STEPS, above=0)
            weights = np.zeros((len(SPANS), len(strongest)), np.float32)
            weights[SPANS.index("long")] = taste.strengths[strongest].clip(max=1)
            return Leads(taste.items[strongest], weights)
        items = self.sequence[-max(MOST_STEPS, len(taste.recent)) :]
        back = np.arange(len(items))[::-1]
        latest = back < (len(taste.recent) if self.kind == CART else VISIT_STEPS)
        spans = back == 0, latest * FAST_DECAY**back, SLOW_DECAY**back, back < len(taste.recent)
        return Leads(items, np.array(spans, np.float32))

    def shares(self, *spans: str) -> Floats:
        """The leads' weights over these SPANS, each scaled to add up to 1."""
        return self._shares.take(_rows_of(spans), axis=0)

    @cached_property
    def _shares(self) -> Floats:
        weights = self.leads.weights
        return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30))

    @cached_property
    def facts(self) -> Floats:
        """What a ranker knows of the question itself. There are FACTS of them."""
        taste = self.taste
        lengths = np.log1p([len(taste.items), len(taste.recent)])
        return np.array([*lengths, taste.wants_seen, len(taste.social) > 0], np.float32)


FACTS = 4


def by_length(kind: str, weights: tuple[float, ...]) -> float:
    """The one of these weights, given for each of LENGTHS, that is for an untimed kind."""
    return weights[UNTIMED_KINDS.index(kind)]
