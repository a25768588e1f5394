"""Who likes what, over all users, whether they are linked or not."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Integers, PrimaryKeys
from ppsr.feedback import Opinions
from ppsr.vocabulary import Vocabulary

# A like counts only where so many people share it: among all users, and again in each group.
FEWEST_LIKERS = 3
MOST_ITEMS = 20_000


@dataclass(frozen=True, eq=False)
class Likes:
    """Every user who likes anything, and which of the most liked items they like."""

    users: Vocabulary
    items: PrimaryKeys
    # Users × items, with 1 for a like.
    matrix: csr_array
    # How many items each user likes, the rare ones too.
    counts: Integers

    @classmethod
    def from_opinions(cls, opinions: Opinions, fewest_likers: int = FEWEST_LIKERS) -> Self:
        """Items with fewer likers are left out, so that no list can show one person's own."""
        is_like = opinions.likings > 0
        users, rows, counts = np.unique(
            opinions.users[is_like], return_inverse=True, return_counts=True
        )
        items, columns, likers = np.unique(
            opinions.items[is_like], return_inverse=True, return_counts=True
        )
        most_liked = np.argsort(-likers, kind="stable")[:MOST_ITEMS]
        kept = np.sort(most_liked[likers[most_liked] >= fewest_likers])
        ones = np.ones(len(rows), np.float32)
        matrix = csr_array((ones, (rows, columns)), shape=(len(users), len(items)))
        return cls(Vocabulary(users), items[kept], matrix[:, kept], counts)
