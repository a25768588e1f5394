"""What feedback says: about each user and item, and about the person whom a list is for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions, PrimaryKeys, Records

TYPES = ("rating", "like", "purchase", "play", "view", "dislike")
RATING, LIKE, PURCHASE, PLAY, VIEW, DISLIKE = range(len(TYPES))

# One feedback row, with its type as an index into TYPES and its time in epoch seconds.
EVENT = np.dtype([("user", "i8"), ("item", "i8"), ("type", "i1"), ("value", "f8"), ("time", "f8")])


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

    def __post_init__(self) -> None:
        if not np.isfinite(list(vars(self).values())).all() or self.rating_scale <= 0:
            raise ValueError("feedback weights must be finite, and the rating scale positive")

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
    """The strongest row counts, unless the user's latest verdict is against the item.

    A verdict is a like, a dislike, or a high or low rating. Having bought or played something
    does not outweigh disliking it.
    """
    kind, value = events["type"], events["value"]
    is_rating = kind == RATING
    is_high = is_rating & (value >= config.high_from)
    is_low = is_rating & (value <= config.low_up_to)
    by_type = np.array([0, config.like, config.purchase, config.play, config.view, config.dislike])
    strength = (
        by_type[kind] * (value > 0) + is_high * config.high_rating + is_low * config.low_rating
    )
    is_liking = (value > 0) & (kind >= LIKE) & (kind <= PLAY)
    liking = np.where(is_high, np.minimum(value / config.rating_scale, 1), is_liking)
    is_verdict = (strength < 0) | is_high | (is_liking & (kind == LIKE))

    # Within a pair the latest verdict comes first, and of two at one time the worse.
    order = np.lexsort((strength, -events["time"], ~is_verdict, events["item"], events["user"]))
    users, items, strength = events["user"][order], events["item"][order], strength[order]
    first = np.flatnonzero(np.diff(users, prepend=-1) | np.diff(items, prepend=-1))
    is_against = strength[first] < 0
    return Opinions(
        users=users[first],
        items=items[first],
        strengths=np.where(is_against, strength[first], np.maximum.reduceat(strength, first)),
        likings=np.where(is_against, 0, np.maximum.reduceat(liking[order], first)),
    )


def _no_items() -> Positions:
    return np.zeros(0, dtype=np.int64)


@dataclass(frozen=True)
class Taste:
    """Items are positions in the model."""

    # The items with feedback, and how strongly it speaks for (or against) each.
    items: Positions = field(default_factory=_no_items)
    strengths: Floats = field(default_factory=lambda: np.zeros(0))
    # The list from the exchange, best first.
    social: Positions = field(default_factory=_no_items)
    # Their feature columns, for further sources.
    features: Mapping[str, Any] = field(default_factory=dict)

    @property
    def length(self) -> float:
        """The history's length in likes. Weaker feedback, such as a view, counts for less."""
        return float(self.strengths.clip(0, 1).sum())
