"""What feedback says: about each user and item, and about the person whom a list is for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppsr import returns
from ppsr.arrays import Floats, Integers, Mask, Positions, PrimaryKeys, Records

TYPES = ("rating", "like", "purchase", "play", "view", "dislike", "click", "cart", "return")
RATING, LIKE, PURCHASE, PLAY, VIEW, DISLIKE, CLICK, CART, RETURN = range(len(TYPES))
_IS_LIKING = np.isin(range(len(TYPES)), [LIKE, PURCHASE, PLAY])
# Only feedback of these types can say that a user likes an item.
LIKING_TYPES = [name for kind, name in enumerate(TYPES) if _IS_LIKING[kind] or kind == RATING]
_IS_USE = np.isin(range(len(TYPES)), [PURCHASE, PLAY])

# One feedback row. Its type is an index into TYPES, its time is in epoch seconds, and its order is
# any number that stands for the order's id, or 0. Rows with equal times count in the array's order.
EVENT = np.dtype(
    [
        ("user", "i8"),
        ("item", "i8"),
        ("type", "i1"),
        ("value", "f8"),
        ("time", "f8"),
        ("quantity", "f4"),
        ("order", "i4"),
    ]
)
# An event that speaks for its item. `uses` is how many purchases or plays it stands for.
ACTION = np.dtype(
    [
        ("user", "i8"),
        ("item", "i8"),
        ("time", "f8"),
        ("order", "i4"),
        ("strength", "f4"),
        ("uses", "f4"),
    ]
)


@dataclass(frozen=True)
class FeedbackConfig:
    """How much each type says for an item, or against it where the weight is negative.

    A rating is high from four fifths of `rating_scale`, and low up to two fifths.
    """

    rating_scale: float = 5.0
    high_rating: float = 1.0
    low_rating: float = -1.0
    like: float = 1.0
    purchase: float = 2.0
    play: float = 1.0
    view: float = 0.2
    dislike: float = -1.0
    click: float = 0.3
    cart: float = 0.7

    def __post_init__(self) -> None:
        if not np.isfinite(list(vars(self).values())).all() or self.rating_scale <= 0:
            raise ValueError("feedback weights must be finite, and the rating scale positive")

    @property
    def by_type(self) -> Floats:
        """The weight of each of TYPES. Ratings and returns have none of their own."""
        return np.array([getattr(self, name, 0.0) for name in TYPES])

    @property
    def high_from(self) -> float:
        """The lowest rating that counts for an item."""
        return self.rating_scale * 4 / 5

    @property
    def low_up_to(self) -> float:
        """The highest rating that counts against an item."""
        return self.rating_scale * 2 / 5


@dataclass(frozen=True)
class Opinions:
    """One entry for each (user, item) that has any feedback, sorted by user and then item."""

    users: PrimaryKeys
    items: PrimaryKeys
    # Positive for the item, negative against it.
    strengths: Floats
    # The share of the scale that a like, purchase, play or high rating stands for, else 0.
    likings: Floats

    def where(self, kept: Mask) -> "Opinions":
        """Only the entries that `kept` marks."""
        return Opinions(*(column[kept] for column in vars(self).values()))

    def preferences(self, largest: int) -> Integers:
        """The paper's Rank, from 0 to `largest`."""
        return np.where(self.likings > 0, np.maximum(np.rint(self.likings * largest), 1), 0).astype(
            np.int64
        )


def opinions(events: Records, config: FeedbackConfig) -> Opinions:
    """What the events say about each pair of a user and an item."""
    return interpret(events, config)[0]


def interpret(events: Records, config: FeedbackConfig) -> tuple[Opinions, Records]:
    """The opinions, and the actions behind them by user and then time.

    Of a pair's events the latest of each type counts, and every purchase that was not returned.
    The strongest of those decides, unless the latest verdict is against the item. A verdict is a
    like, a dislike, or a high or low rating: having bought an item does not outweigh a dislike.
    """
    rows = np.lexsort((events["time"], events["item"], events["user"]))
    events = events.take(rows)
    user, item, kind, value = events["user"], events["item"], events["type"], events["value"]
    is_first = np.ones(len(events), bool)
    is_first[1:] = (user[1:] != user[:-1]) | (item[1:] != item[:-1])
    (first,), pair = is_first.nonzero(), is_first.cumsum() - 1

    is_rating = kind == RATING
    is_high, is_low = (
        is_rating & (value >= config.high_from),
        is_rating & (value <= config.low_up_to),
    )
    amount = (value > 0) * _share_kept(events)
    strength = config.by_type[kind] * amount
    strength[is_high], strength[is_low] = config.high_rating, config.low_rating
    is_liking = (amount > 0) & _IS_LIKING[kind]
    liking = np.where(is_high, np.minimum(value / config.rating_scale, 1), is_liking)
    # A running total may stand for more uses than there are rows.
    uses = np.maximum(value, 1)

    # Most pairs have one event, and often all of a request's do.
    strengths, likings = strength, liking
    if len(first) < len(events):
        counts = kind == PURCHASE
        _, from_end, repeats = np.unique(
            (pair * len(TYPES) + kind)[::-1], return_index=True, return_counts=True
        )
        counts[latest := len(events) - 1 - from_end] = True
        is_verdict = counts & ((strength < 0) | is_high | (is_liking & (kind == LIKE)))
        verdict = np.maximum.reduceat(np.where(is_verdict, np.arange(len(events)), -1), first)
        is_against = (verdict >= 0) & (strength[verdict] < 0)
        strongest = np.maximum.reduceat(strength * counts, first)
        strengths = np.where(is_against, strength[verdict], strongest)
        likings = np.maximum.reduceat(liking * counts, first)
        uses = np.ones(len(events))
        uses[latest] += np.maximum(value[latest] - repeats, 0)
    found = Opinions(user[first], item[first], strengths, likings * (strengths >= 0))

    actions = np.empty(len(events), ACTION)
    for name in ("user", "item", "time", "order"):
        actions[name] = events[name]
    actions["strength"], actions["uses"] = strength, uses * _IS_USE[kind]
    # Orders that share a time, as in a file of dates, keep their own lines together.
    ranked = np.lexsort((rows, events["order"], events["time"], user))
    return found, actions.take(ranked[((strength > 0) & (strengths > 0)[pair])[ranked]])


def _share_kept(events: Records) -> Floats | float:
    """For each event, 1 less the share of its quantity that returns have cancelled."""
    if not (events["type"] == RETURN).any():
        return 1.0
    return returns.share_kept(events, cancellations(events))


def cancellations(events: Records) -> Records:
    """Which returns cancel which purchases. A row with the value 0 is neither."""
    counts, kind = events["value"] > 0, events["type"]
    return returns.cancellations(events, counts & (kind == PURCHASE), counts & (kind == RETURN))


def _no_items() -> Positions:
    return np.zeros(0, dtype=np.intp)


@dataclass(frozen=True)
class Taste:
    """All that is known of the person whom a list is for. Items are positions in the model."""

    # The items with feedback or in `recent`, and how strongly that speaks for (or against) each.
    # If there are actions, their items are among these, and these are ascending.
    items: Positions = field(default_factory=_no_items)
    strengths: Floats = field(default_factory=lambda: np.zeros(0))
    # The list from the exchange, best first.
    social: Positions = field(default_factory=_no_items)
    # Their feature columns, for further sources.
    features: Mapping[str, Any] = field(default_factory=dict)
    # Their stored actions, and what they are looking at now. Both come oldest first.
    actions: Records = field(default_factory=lambda: np.zeros(0, ACTION))
    recent: Positions = field(default_factory=_no_items)
    # Whether the list may hold items that they have had.
    wants_seen: bool = False

    def with_items(self, items: Positions, strengths: Floats) -> "Taste":
        """With these items and the recent ones. Each counts against, or else at its strongest."""
        items = np.append(items, self.recent)
        strengths = np.append(strengths, np.ones(len(self.recent)))
        order = np.lexsort((-strengths, strengths >= 0, items))
        first = order[np.diff(items[order], prepend=-1) != 0]
        return replace(self, items=items[first], strengths=strengths[first])

    @property
    def length(self) -> float:
        """The history's length in likes."""
        return likes_in(self.strengths)

    def within(self, size: int) -> "Taste":
        """Without the items from position `size` on, which a model does not know yet."""
        return replace(
            self,
            items=self.items[self.items < size],
            strengths=self.strengths[self.items < size],
            social=self.social[self.social < size],
            actions=self.actions[self.actions["item"] < size],
            recent=self.recent[self.recent < size],
        )


def likes_in(strengths: Floats) -> float:
    """Weaker feedback than a like, such as a view, counts for less than one."""
    return float(np.minimum(strengths[strengths > 0], 1).sum())
