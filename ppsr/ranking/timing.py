"""The sources that know time, as a request reads them. `time_fitting` builds them.

A source gives *signals*: a few numbers for each of some items. Each kind of question has a weight
for every signal, and an item's weighted sum is the log of its odds of being wanted next.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Mask, Positions, Records, StoredArrays
from ppsr.feedback import Taste
from ppsr.item_models import Sparse, pack_table, sum_rows, unpack_table
from ppsr.popularity import HOUR, Popularity
from ppsr.vocabulary import Vocabulary

POPULAR, REPEAT, RELATED, TOGETHER, NEXT = "popular", "repeat", "related", "together", "next"
TIME_SOURCES = (REPEAT, RELATED, TOGETHER, NEXT)
QUESTIONS = ("no history", "next order", "discovery", "cart", "session")
NO_HISTORY, NEXT_ORDER, DISCOVERY, CART, SESSION = QUESTIONS

DAY = 86_400
# Actions without an order's id make one basket, until there is a pause of this many seconds.
VISIT_GAP = 1800
# In days. Training weighs each half-life, and so finds how fast a service's items age.
POPULAR_HALF_LIVES = (3, 10, 45, 365)
OWN_HALF_LIVES = (7, 30, 120, 720)
# In a sequence, each item counts this much of the one after it.
STEP_DECAY = 0.4
STEPS_BACK = 5
# This bounds a request's cost. The user's weaker interests are left to the other sources.
MOST_INTERESTS = 300
# Between two purchases of an item, where nothing better is known.
USUAL_INTERVAL_DAYS = 30.0
# The prior weight of each of `_repeat_signals`.
REPEAT_PRIOR = np.array([0.5, 0.3, 0.3, 0.3, 0.3, 0, 1, 0, 0, 0, 0, 0, 0.3, 0, 0, 0, 1])


class Signals(NamedTuple):
    items: Positions
    # Signals × items.
    values: Floats

    @classmethod
    def of(cls, scores: Floats | Sparse) -> Self:
        """Two signals from a source's scores: one relative to its best, and one absolute."""
        every = scores.values if isinstance(scores, Sparse) else scores
        (found,) = (every > 0).nonzero()
        raw, values = every.take(found), np.empty((2, len(found)), np.float32)
        np.sqrt(raw / raw.max(initial=1e-30), out=values[0])
        np.log1p(10 * raw, out=values[1])
        return cls(scores.items.take(found) if isinstance(scores, Sparse) else found, values)


def question_of(taste: Taste) -> str:
    """Which of the QUESTIONS a request asks."""
    if not len(taste.actions):
        return SESSION if len(taste.recent) else NO_HISTORY
    if len(taste.recent):
        return CART
    return NEXT_ORDER if taste.wants_seen else DISCOVERY


def in_visit(taste: Taste, clock: float) -> Taste:
    """If no items are `recent`, those of a visit that is still going on stand in for them."""
    last = taste.actions[-STEPS_BACK:]
    items = last["item"][(last["time"] > clock - VISIT_GAP) & (last["order"] == 0)]
    return taste if len(taste.recent) or not len(items) else replace(taste, recent=items)


def basket_starts(actions: Records) -> Mask:
    """Marks the first action of each order, and of each visit that has no order."""
    starts = np.ones(len(actions), bool)
    starts[1:] = (np.diff(actions["user"]) != 0) | (np.diff(actions["order"]) != 0)
    starts[1:] |= (np.diff(actions["time"]) > VISIT_GAP) & (actions["order"][1:] == 0)
    return starts


def step_weights(count: int) -> Floats:
    """The weight of each place in a sequence, where the last one has 1."""
    return STEP_DECAY ** np.arange(count, dtype=float)[::-1]


@dataclass(frozen=True, eq=False)
class Timing:
    """What a service's history says of its items.

    Attributes:
        now: The time of the newest feedback. Ages are measured from it, and not from the clock.
        half_life: In days, of the interest in an item that `related` was fitted on.
        popularity: POPULAR_HALF_LIVES × items.
        repeats: For each item, the share of its uses that are repeats, and the days between them.
        tables: Items × items, for each of RELATED, TOGETHER and NEXT.
        weights: By question, then by the name of the signals: a source's, and maybe a dot and more.
        backdated: The hours in which loads without timestamps arrived, and when they count as made.
    """

    now: float
    half_life: float
    popularity: Floats
    repeats: Floats
    tables: Mapping[str, csr_array]
    weights: Mapping[str, Mapping[str, Floats]] = field(default_factory=dict)
    backdated: Floats = field(default_factory=lambda: np.zeros((2, 0)))

    @cached_property
    def popular(self) -> Floats:
        """Signals × items: the log of each popularity, which is 0 for an item with none."""
        mean = self.popularity.sum(axis=1, keepdims=True) / max((self.popularity[3] > 0).sum(), 1)
        return np.asarray(np.log1p(10 * self.popularity / mean.clip(min=1e-30)), np.float32)

    @cached_property
    def shares(self) -> Floats:
        """Each item's share of what users have chosen lately."""
        return np.asarray(self.popularity[2] / (self.popularity[2].sum() or 1))

    @cached_property
    def _popular_scores(self) -> dict[str, tuple[Floats, Floats]]:
        return {}

    def popular_scores(self, question: str) -> tuple[Floats, Floats]:
        """Popularity's part of each score: what exceeds a typical choice's, and the rest.

        Only the excess is a reason to recommend the item. Where nothing else speaks, a trace is.
        """
        if question not in self._popular_scores:
            scores = self.weights[question][POPULAR].astype(np.float32) @ self.popular
            excess = np.maximum(
                scores - scores @ self.shares, 1e-6 * self.popular[3], dtype=np.float32
            )
            self._popular_scores[question] = excess, scores - excess
        return self._popular_scores[question]

    def signals(self, taste: Taste) -> dict[str, Signals]:
        """The signals that depend on the user, by name."""
        found = {
            name: Signals.of(sum_rows(self.tables[name.partition(".")[0]], *leads))
            for name in (NEXT, TOGETHER, f"{NEXT}.any", RELATED)
            if len((leads := self.leads(taste, name))[0])
        }
        if taste.wants_seen and len(taste.actions):
            found[REPEAT] = self._repeat_signals(taste.actions)
        return found

    @property
    def size(self) -> int:
        """The number of items."""
        return int(self.popularity.shape[1])

    def leads(self, taste: Taste, signal: str) -> tuple[Positions, Floats]:
        """The user's items that an item-to-item signal starts from, and their weights."""
        actions, recent = taste.actions, taste.recent
        if signal == NEXT:
            latest = recent if len(recent) else actions["item"][-STEPS_BACK:]
            return latest, step_weights(len(latest))
        if signal != RELATED:
            return recent, np.ones(len(recent))
        if not len(actions):
            return recent[:0], np.zeros(0)
        fading = np.minimum(actions["strength"], 1) * np.exp2(self._ages(actions) / -self.half_life)
        own = taste.items.searchsorted(actions["item"])
        interest = np.minimum(np.bincount(own, fading), 1)
        strongest = (-interest).argsort(kind="stable")[:MOST_INTERESTS]
        strongest = strongest[interest[strongest] > 0]
        return taste.items[strongest], interest[strongest]

    def _ages(self, actions: Records) -> Floats:
        return np.asarray((max(self.now, actions["time"][-1]) - actions["time"]) / DAY)

    def _repeat_signals(self, actions: Records) -> Signals:
        """How often and how lately the user has had each item, and how due it is."""
        items, own = np.unique(actions["item"], return_inverse=True)
        ages, starts, uses = self._ages(actions), basket_starts(actions), actions["uses"]
        counts = [np.bincount(own, uses * 0.5 ** (ages / days)) for days in OWN_HALF_LIVES]
        total = np.bincount(own, uses)
        looked = np.bincount(own, (uses == 0) * actions["strength"] * 0.5 ** (ages / 7))
        (since_last, since_first), baskets_since = _since(own, ages), np.zeros(len(items))
        baskets_since[own] = starts.sum() - np.cumsum(starts)
        rate, usual_days = self.repeats[:, items]
        # The user's own interval, with the item's usual one counted as one more observation.
        due = since_last / ((since_first - since_last + usual_days) / total.clip(min=1))
        share = (counts[2] / (0.5 ** (ages[starts] / 120)).sum().clip(min=1e-30)).clip(max=1)
        used = [
            np.ones(len(items)),
            *np.log1p(counts),
            share,
            np.sqrt(share),
            np.sqrt(counts[2] / counts[2].max().clip(min=1e-30)),
            due.clip(max=1),
            *np.log1p([due, since_last, baskets_since]),
            np.log(rate),
            *np.log([[len(items)], [starts.sum()]]).repeat(len(items), axis=1),
        ]
        return Signals(
            items, np.vstack([np.array(used) * (total > 0), total == 0, np.log1p(looked)])
        )

    def with_popularity(self, votes: Popularity, items: Vocabulary) -> Self:
        """A copy with these votes. Those that came after `now` count as if they came just then."""
        times = votes.hours.pks * float(HOUR)
        moved = votes.hours.positions(self.backdated[0])
        times[moved[moved >= 0]] = self.backdated[1, moved >= 0]
        ages = (self.now - times) / DAY
        return replace(self, popularity=votes.faded(items, ages, POPULAR_HALF_LIVES))

    def grown(self, added: int) -> Self:
        """A copy with room for so many new items, of which nothing is known yet."""
        tables = {
            name: csr_array(
                (table.data, table.indices, np.pad(table.indptr, (0, added), mode="edge")),
                shape=(self.size + added,) * 2,
            )
            for name, table in self.tables.items()
        }
        popularity = np.pad(self.popularity, ((0, 0), (0, added)))
        repeats = np.pad(self.repeats, ((0, 0), (0, added)), mode="median", stat_length=1000)
        return replace(self, popularity=popularity, repeats=repeats, tables=tables)

    def to_arrays(self) -> StoredArrays:
        """Plain numeric arrays for `np.savez`. None of them is about a user."""
        arrays: StoredArrays = {"popularity": self.popularity, "repeats": self.repeats}
        arrays |= {"clock": np.array([self.now, self.half_life]), "backdated": self.backdated}
        for name, table in self.tables.items():
            arrays |= pack_table(name, table)
        for question, weights in self.weights.items():
            arrays |= {f"{question}:{name}": values for name, values in weights.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: StoredArrays) -> Self:
        """The inverse of `to_arrays`."""
        tables = {name: unpack_table(name, arrays) for name in (RELATED, TOGETHER, NEXT)}
        weights = {
            question: {
                n.split(":", 1)[1]: arrays[n] for n in arrays if n.startswith(f"{question}:")
            }
            for question in QUESTIONS
        }
        now, half_life = arrays["clock"].tolist()
        popularity = arrays["popularity"][: len(POPULAR_HALF_LIVES)]
        for each in weights.values():
            each[POPULAR] = _by_half_life(each[POPULAR])
        backdated = arrays.get("backdated", np.zeros((2, 0)))
        return cls(now, half_life, popularity, arrays["repeats"], tables, weights, backdated)


def _by_half_life(weights: Floats) -> Floats:
    """Format 2 had two more counts, by basket, with half-lives of 45 and 20 days."""
    if len(weights) == len(POPULAR_HALF_LIVES):
        return weights
    by_basket, by_first_basket = weights[4:]
    added = [0, by_first_basket / 2, by_first_basket / 2 + by_basket, 0]
    return np.asarray(weights[:4] + added)


def _since(items: Positions, ages: Floats) -> Floats:
    """From actions in order of time: for each item, the age of its last and of its first."""
    since = np.zeros((2, items.max() + 1))
    # Where an item is assigned to twice, the later assignment stands.
    since[0, items], since[1, items[::-1]] = ages, ages[::-1]
    return since


def how_due(
    actions: Records, known: Timing | None, products: Positions, clock: float
) -> tuple[Positions, Floats]:
    """The items that a user has had, and for each a score from 0 to 1 for wanting it again now.

    It grows with the number of times. It peaks once the usual interval has passed, and falls again
    for an item that is so overdue that the user seems to have given it up. `products` has the
    position in `known` of each item but the newest.
    """
    used = actions[actions["uses"] > 0]
    items, own = np.unique(used["item"], return_inverse=True)
    if not len(items):
        return items, np.zeros(0)
    ages = (max(known.now if known else clock, used["time"][-1]) - used["time"]) / DAY
    since_last, since_first = _since(own, ages)
    times, usual = np.bincount(own), np.full(len(items), USUAL_INTERVAL_DAYS)
    if known:
        is_placed = items < len(products)
        usual[is_placed] = known.repeats[1, products[items[is_placed]]]
    interval = np.where(times > 1, (since_first - since_last) / (times - 1).clip(min=1), usual)
    elapsed = (since_last + 0.01) / interval.clip(min=1)
    total = np.bincount(own, used["uses"])
    return items, total / (total + 2) * np.minimum(elapsed**2, (3 / elapsed).clip(max=1))
