"""Recovering a newcomer's likes from the difference between two uploads.

The attacker is another member. They can read the codes, and know the newcomer's features and
how many likes the newcomer contributes.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.special import expit, logit

from ppsr.federation import noise
from ppsr.federation.codes import group_positions, positions
from ppsr.federation.data import Holdings
from ppsr.federation.extraction import extract
from ppsr.federation.terms import MOST_CORE_ITEMS

# How far to trust the groups' cells and the pairs' cells. The attacker gets the best of these.
TRUSTS = tuple(product((0, 0.5, 1), (0, 0.25, 1)))
REFINEMENTS = 4
# Keeps an exact cell from outweighing all the others.
EXACT_VARIANCE = 0.05


@dataclass(frozen=True)
class Change:
    """Counts before and after, along the first axis. Everybody is the last group."""

    # Positions in the member's holdings.
    items: np.ndarray
    groups: np.ndarray
    sizes: np.ndarray
    group_likes: np.ndarray
    pair_likes: np.ndarray
    is_noisy: bool

    @classmethod
    def uploaded(cls, before: Holdings, after: Holdings, random: np.random.Generator) -> Self:
        old, new = extract(before, random.bytes), extract(after, random.bytes)
        items = np.intersect1d(old.items[old.core], new.items[new.core])
        groups = old.groups[group_positions(new.groups, old.groups) >= 0]
        sizes, cells, pairs = [], [], []
        for upload in (old, new):
            columns = positions(upload.items[upload.core], items)
            rows = group_positions(upload.groups, groups)
            sizes.append(np.append(upload.group_sizes[rows], upload.users))
            everybody = upload.item_likes[upload.core]
            cells.append(np.vstack([upload.group_likes[rows], everybody])[:, columns])
            pairs.append((upload.pair_likes + upload.pair_likes.T)[np.ix_(columns, columns)])
        items, groups = positions(after.items, items), group_positions(after.groups, groups)
        return cls(items, groups, np.array(sizes), np.array(cells), np.array(pairs), True)

    @classmethod
    def exact(cls, before: Holdings, after: Holdings) -> Self:
        items = np.argsort(-after.likes.sum(axis=0), kind="stable")[:MOST_CORE_ITEMS]
        sizes, cells, pairs = [], [], []
        for own in (before, after):
            likes = own.likes[:, items]
            sizes.append(np.append(own.belongs.sum(axis=0), own.users))
            cells.append(np.vstack([(own.belongs.T @ likes).toarray(), likes.sum(axis=0)]))
            pairs.append((likes.T @ likes).toarray())
        groups = np.arange(len(after.groups))
        return cls(items, groups, np.array(sizes), np.array(cells), np.array(pairs), False)

    def evidence(self, cells: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's growth beyond what the others who joined would add, and its precision.

        A cell that either upload dropped has no precision.
        """
        others = cells[0] * np.maximum(sizes[1] - sizes[0] - 1, 0) / np.maximum(sizes[0], 1)
        if self.is_noisy:
            precision = (cells.min(axis=0) > 0) / (2 * noise.VARIANCE + others)
        else:
            precision = 1 / (EXACT_VARIANCE + others)
        return (cells[1] - cells[0] - others).astype(np.float32), precision.astype(np.float32)


def recovered(change: Change, newcomers: Holdings) -> np.ndarray:
    """TRUSTS × newcomers: the share of each one's contributed likes that the guess gets right.

    The first row trusts neither kind of cell, and so guesses by popularity.
    """
    counts = newcomers.likes.sum(axis=1)
    truth = newcomers.likes[:, change.items].toarray()
    belongs = np.c_[newcomers.belongs[:, change.groups].toarray(), np.ones(len(counts))]
    popular = change.group_likes[0, -1] + 0.5
    shares = popular / popular.sum()
    prior = logit(np.clip(np.outer(counts, shares), 1e-6, 0.9)) + 1e-3 * shares

    growth, weights = change.evidence(change.group_likes, change.sizes[:, :, None])
    from_groups = belongs @ (weights * (growth - 0.5))
    growth, weights = change.evidence(change.pair_likes, change.sizes[:, -1])
    np.fill_diagonal(weights, 0)
    residuals = weights * growth

    hits = []
    for in_groups, in_pairs in TRUSTS:
        odds = start = prior + in_groups * from_groups
        for _ in range(REFINEMENTS if in_pairs else 0):
            chances = _scaled(expit(odds), counts)
            odds = start + in_pairs * (chances @ residuals - chances**2 @ weights / 2)
        guessed = np.argsort(np.argsort(-odds, axis=1), axis=1) < counts[:, None]
        hits.append((guessed * truth).sum(axis=1) / counts)
    return np.array(hits)


def _scaled(chances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So that they add up to about the known number of likes."""
    factors = counts / (chances.sum(axis=1) + 1e-9)
    return np.minimum(chances * factors[:, None], 1).astype(np.float32)
