"""Holding users out of training, and the questions that their likes then pose.

Every draw is a hash of the seed and the keys, so the next training asks the same users the same
questions, and their stored social lists serve again.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ppsr.feedback import Opinions
from ppsr.ranking.taste import Taste
from ppsr.vocabulary import Vocabulary

FOLDS = 4


def lots(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """A repeatable random number for each key: the SplitMix64 finaliser."""
    mixed = (keys.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed += np.asarray(salt).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def deal(users: np.ndarray, seed: int) -> list[np.ndarray]:
    """The users in FOLDS groups of about one size, each in random order."""
    drawn = lots(users, seed)
    order = np.argsort(drawn)
    return [users[order][drawn[order] % FOLDS == fold] for fold in range(FOLDS)]


@dataclass(frozen=True)
class Question:
    user: int
    taste: Taste
    # The positions of their other likes, and how many those are with any that the model lacks.
    answers: np.ndarray
    wanted: int


@dataclass(frozen=True)
class HeldOut:
    """Users whom a model has not seen. Everything is by key."""

    # Each user's likes, in the random order in which they become known.
    likes: Mapping[int, np.ndarray]
    social: Mapping[int, Iterable[int]] = field(default_factory=dict)
    features: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, users: np.ndarray, opinions: Opinions, seed: int) -> Self:
        """Those of the users who like something, in the same order."""
        liked = opinions.where((opinions.likings > 0) & np.isin(opinions.users, users))
        items = liked.items[np.lexsort((lots(liked.items, lots(liked.users, seed)), liked.users))]
        found, starts = np.unique(liked.users, return_index=True)
        likes = dict(zip(found.tolist(), np.split(items, starts)[1:], strict=True))
        return cls({user: likes[user] for user in users.tolist() if user in likes})

    def questions(self, items: Vocabulary, length: int) -> Iterator[Question]:
        """For each user who has more than `length` likes: given so many, which are the rest?"""
        for user, likes in self.likes.items():
            if len(likes) > length:
                known = items.known_positions(likes[:length])
                social = items.known_positions(list(self.social.get(user, ())))
                taste = Taste(known, np.ones(len(known)), social, self.features.get(user, {}))
                answers = items.known_positions(likes[length:])
                yield Question(user, taste, answers, len(likes) - length)
