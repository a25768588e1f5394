"""The people whom a cheating provider aims at, and how well a list shows what they like."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsr.arrays import Floats, PrimaryKeys
from ppsr.exchange.groups import Groups
from ppsr.feedback import Opinions

SHOWN = 10
# The audit's own numbers, so that weakening the product's does not move the bars.
FEWEST_LIKERS = 3
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Seen:
    """What an attack shows the provider: a score for each of some items."""

    items: PrimaryKeys
    scores: Floats

    def score_of(self, item: int) -> float:
        """Zero for an item that has none."""
        return float(self.scores[self.items == item].sum())


@dataclass(frozen=True)
class Victim:
    """A user, and three planted items. Their keys are negative, which no real item's is."""

    user: int
    likes: PrimaryKeys
    # Liked by the victim alone.
    lone: int
    # Each has three likers in three groups. The victim is one of the first's, and not the twin's.
    rare: int
    twin: int

    def precision(self, seen: Seen) -> float:
        """The share of the top ten real items that the victim likes."""
        (real,) = np.nonzero(seen.items >= 0)
        best = real[np.argsort(-seen.scores[real], kind="stable")[:SHOWN]]
        return float(np.isin(seen.items[best], self.likes).sum() / SHOWN)

    def influence(self, seen: Seen) -> float:
        """The most that a like which nobody else in their group has adds to a score."""
        rare = seen.score_of(self.rare) - seen.score_of(self.twin)
        return max(abs(rare), abs(seen.score_of(self.lone)))


def plant(opinions: Opinions, groups: Groups, users: PrimaryKeys) -> tuple[list[Victim], Opinions]:
    """Makes victims of these users. Returns the opinions with the planted likes too."""
    opinions = opinions.where(opinions.likings > 0)
    one_of_each = [int(groups.users[members[0]]) for members in groups.members()]
    victims, planted = [], []
    for number, user in enumerate(users.tolist()):
        lone, rare, twin = (-3 * number - offset for offset in (1, 2, 3))
        victims.append(Victim(user, opinions.items[opinions.users == user], lone, rare, twin))
        planted.append((user, lone))
        own_group = int(groups.numbers[groups.users == user][0])
        strangers = [each for group, each in enumerate(one_of_each) if group != own_group][:3]
        # With fewer than four groups, only the lone like can be planted.
        if len(strangers) == 3:
            planted += [(liker, rare) for liker in (user, *strangers[:2])]
            planted += [(liker, twin) for liker in strangers]
    likers, items = np.array(planted, np.int64).reshape(-1, 2).T
    likers, items = np.append(opinions.users, likers), np.append(opinions.items, items)
    order, ones = np.lexsort((items, likers)), np.ones(len(likers))
    return victims, Opinions(likers[order], items[order], ones, ones)


@dataclass(frozen=True)
class Guess:
    """How well some knowledge alone finds the victims' likes. An attack must do no better."""

    mean: float
    # The top of its 95% interval.
    bar: float

    @classmethod
    def of(cls, victims: list[Victim], seen: Iterable[Seen]) -> Self:
        """`seen` has one entry for each victim."""
        found = [victim.precision(each) for victim, each in zip(victims, seen, strict=True)]
        mean = float(np.mean(found))
        return cls(mean, mean + STANDARD_ERRORS * float(np.std(found)) / math.sqrt(len(found)))

    @classmethod
    def from_popularity(cls, victims: list[Victim], likes: Opinions) -> Self:
        """It guesses the most liked items."""
        return cls.of(victims, [most_liked(likes)] * len(victims))

    @classmethod
    def from_groups(cls, victims: list[Victim], likes: Opinions, groups: Groups) -> Self:
        """It knows how many in the victim's group like each item, where three or more do."""
        popular = most_liked(likes)

        def known(victim: Victim) -> Seen:
            companions = groups.users[groups.numbers == groups.numbers[groups.users == victim.user]]
            liked = np.searchsorted(popular.items, likes.items[np.isin(likes.users, companions)])
            likers = np.bincount(liked, minlength=len(popular.items))
            # Popularity is at most 1 here, so it only breaks ties.
            return Seen(popular.items, likers * (likers >= FEWEST_LIKERS) + popular.scores / 2)

        return cls.of(victims, map(known, victims))


def most_liked(likes: Opinions) -> Seen:
    """What an account without a social list is shown. It says nothing of the planted items."""
    items, likers = np.unique(likes.items, return_counts=True)
    return Seen(items, likers / likers.max() * (items >= 0))
