"""What share of each group likes each item. Rows and decoders read this, and nobody's own likes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array

from ppsr.arrays import Floats, Integers, Positions, PrimaryKeys
from ppsr.exchange.groups import NO_GROUPS, Groups, membership, regroup
from ppsr.exchange.likes import FEWEST_LIKERS, Likes
from ppsr.exchange.tastes import group_tastes
from ppsr.feedback import Opinions
from ppsr.vocabulary import Vocabulary

NO_GROUP = -1


@dataclass(frozen=True, eq=False)
class GroupShares:
    """Who is in which group, and the table. Nothing that a provider sends can change either."""

    users: Vocabulary
    numbers: Positions
    sizes: Integers
    items: PrimaryKeys
    # Groups × items: the share of likers where a group has three or more, and otherwise nothing.
    shown: csr_array
    # For each item, the share of likers in all the groups where it is not shown, taken together.
    # This too is 0 below three likers.
    elsewhere: Floats

    @classmethod
    def count(cls, groups: Groups, likes: Likes, fewest_likers: int = FEWEST_LIKERS) -> Self:
        """`groups` are those of the users in `likes`."""
        sizes = np.bincount(groups.numbers)
        likers = csr_array(membership(groups.numbers, len(sizes)) @ likes.matrix, dtype=float)
        everywhere = likers.sum(axis=0)
        likers.data[likers.data < fewest_likers] = 0
        likers.eliminate_zeros()
        likers.sort_indices()
        others = sizes.sum() - sizes @ likers.sign()
        pooled = everywhere - likers.sum(axis=0)
        elsewhere = np.where(pooled >= fewest_likers, pooled / others.clip(min=1), 0)
        shown = csr_array(diags_array(1 / sizes) @ likers)
        return cls(likes.users, groups.numbers, sizes, likes.items, shown, elsewhere)

    def groups_of(self, users: ArrayLike) -> Positions:
        """Each user's group, by their primary key. One who likes nothing has `NO_GROUP`."""
        positions = self.users.positions(users)
        return np.where(positions >= 0, self.numbers[positions], NO_GROUP)

    def tastes_of(self, users: ArrayLike) -> Floats:
        """Users × 32: each one's group's taste, or zeros for one who is in no group."""
        groups = self.groups_of(users)
        return np.where(groups[:, None] != NO_GROUP, group_tastes(self.shown)[groups], 0)

    def table(self, groups: Positions) -> Floats:
        """Those groups × items."""
        shown = self.shown[groups].toarray()
        return np.where(shown > 0, shown, self.elsewhere)

    def weighted(self, weights: Floats) -> Floats:
        """`weights @ table(every group)`, without building so large a table."""
        return np.asarray(weights @ self.excess + np.outer(weights.sum(axis=1), self.elsewhere))

    @cached_property
    def excess(self) -> csr_array:
        """The table, less `elsewhere`."""
        excess = self.shown.copy()
        excess.data -= self.elsewhere[excess.indices]
        return excess

    def of_most_liked(self, count: int) -> Self:
        """The same with only so many items."""
        kept = np.argsort(-self.weighted(self.sizes[None] * 1.0)[0], kind="stable")[:count]
        shown, elsewhere = self.shown[:, kept], self.elsewhere[kept]
        return replace(self, items=self.items[kept], shown=shown, elsewhere=elsewhere)


@dataclass(frozen=True)
class Grouped:
    """All users' likes at one moment, their groups, and what those show of them."""

    likes: Likes
    groups: Groups
    shares: GroupShares


def group(opinions: Opinions, earlier: Groups = NO_GROUPS, seed: int = 0) -> Grouped | None:
    """From all users' opinions and the groups so far. None while too few like anything."""
    likes = Likes.from_opinions(opinions)
    groups = regroup(earlier, likes, seed)
    return None if groups is NO_GROUPS else Grouped(likes, groups, GroupShares.count(groups, likes))
