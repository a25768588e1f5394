"""The graph's sums as shares of users, with the bias of noise and dropped cells taken out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsr.federation.graph import ABSENT, IN_CORE, UNIT, Graph
from ppsr.federation.noise import VARIANCE, expected_cell

# Imagined users who like nothing, so that an item of one tiny member does not top every list.
DOUBTING_USERS = 20


@dataclass(frozen=True)
class Excess:
    """How many more likes each cell has than the items' overall rates would give it."""

    likes: np.ndarray
    # How many users stand behind the cell. It is 0 where no member has it.
    users: np.ndarray

    @classmethod
    def of_groups(cls, graph: Graph) -> Self:
        """groups × core"""
        return cls._of(graph, graph.group_likes, graph.group_sizes, graph.group_sizes)

    @classmethod
    def of_pairs(cls, graph: Graph) -> Self:
        """core × core, symmetric, with nothing on the diagonal."""
        users = (graph.holds[:, graph.core] == IN_CORE) * graph.users[:, None]
        likers = users * like_rates(graph)[graph.core]
        excess = cls._of(graph, graph.pair_likes + graph.pair_likes.T, likers, users)
        np.fill_diagonal(excess.likes, 0)
        np.fill_diagonal(excess.users, 0)
        return excess

    @classmethod
    def _of(cls, graph: Graph, sums: np.ndarray, sizes: np.ndarray, users: np.ndarray) -> Self:
        rates = like_rates(graph)[graph.core]
        has = graph.holds[:, graph.core] == IN_CORE
        shares = graph.weights / graph.users
        likes = (sums / UNIT).astype(np.float32)
        for size, behind, columns, share in zip(sizes, users, has, shares, strict=True):
            expected = expected_cell(np.outer(size[behind > 0], rates[columns]))
            likes[np.ix_(behind > 0, columns)] -= share * expected
        return cls(likes, (users.T * shares).astype(np.float32) @ has)

    def rates(self, doubting_users: float) -> np.ndarray:
        """As shares of users, drawn towards none where few stand behind a cell."""
        return np.asarray(self.likes / (self.users + np.float32(doubting_users)))


def like_rates(graph: Graph) -> np.ndarray:
    """The share of users who like each item, among the members that have it."""
    likes = (graph.weights / graph.users) @ graph.item_likes
    return np.asarray(likes / (graph.weights @ (graph.holds != ABSENT) + DOUBTING_USERS))


def spreads(graph: Graph) -> np.ndarray:
    """For each core item, in proportion to the error of its cells.

    Sampling error grows with the item's rate, while noise is the same for all and counts for
    less the larger the members are.
    """
    noise = VARIANCE * ((graph.weights / graph.users) ** 2).sum() / graph.weights.sum()
    return np.asarray(
        np.sqrt(like_rates(graph)[graph.core] + 2 * np.sqrt(noise)).astype(np.float32)
    )
