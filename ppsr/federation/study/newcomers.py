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
EXACT_VARIANCE = 0.01


@dataclass(frozen=True)
class Change:
    """After less before, with everybody as the last group. Each cell has a weight of 1 or 0."""

    # Positions in the member's holdings.
    items: np.ndarray
    groups: np.ndarray
    rates: np.ndarray
    sizes: np.ndarray
    group_likes: np.ndarray
    pair_likes: np.ndarray
    # Which cells both uploads have, and the variance of the noise in their difference.
    has_group: np.ndarray
    has_pair: np.ndarray
    variance: float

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
        return cls(
            items=positions(after.items, items),
            groups=group_positions(after.groups, groups),
            rates=cells[0][-1] / old.users,
            sizes=sizes[1] - sizes[0],
            group_likes=cells[1] - cells[0],
            pair_likes=pairs[1] - pairs[0],
            has_group=np.minimum(*cells) > 0,
            has_pair=np.minimum(*pairs) > 0,
            variance=2 * noise.VARIANCE,
        )

    @classmethod
    def exact(cls, before: Holdings, after: Holdings) -> Self:
        items = np.argsort(-after.likes.sum(axis=0), kind="stable")[:MOST_CORE_ITEMS]
        sizes, cells, pairs = [], [], []
        for own in (before, after):
            likes = own.likes[:, items]
            sizes.append(np.append(own.belongs.sum(axis=0), own.users))
            cells.append(np.vstack([(own.belongs.T @ likes).toarray(), likes.sum(axis=0)]))
            pairs.append((likes.T @ likes).toarray())
        return cls(
            items=items,
            groups=np.arange(len(after.groups)),
            rates=(cells[0][-1] + 1) / before.users,
            sizes=sizes[1] - sizes[0],
            group_likes=cells[1] - cells[0],
            pair_likes=pairs[1] - pairs[0],
            has_group=np.ones(cells[0].shape, dtype=bool),
            has_pair=~np.eye(len(items), dtype=bool),
            variance=EXACT_VARIANCE,
        )


def recovered(change: Change, newcomers: Holdings) -> np.ndarray:
    """TRUSTS × newcomers: the share of each one's contributed likes that the guess gets right.

    The first row trusts neither kind of cell, and so guesses by popularity.
    """
    counts = newcomers.likes.sum(axis=1)
    truth = newcomers.likes[:, change.items].toarray()
    belongs = np.c_[newcomers.belongs[:, change.groups].toarray(), np.ones(len(counts))]
    shares = change.rates / change.rates.sum()
    prior = logit(np.clip(np.outer(counts, shares), 1e-6, 0.9)) + 1e-3 * change.rates

    # What the others who joined are expected to add is one more kind of noise.
    added = max(float(change.group_likes[-1].sum()), 1) / max(change.sizes[-1], 1) * shares
    others = np.outer(np.maximum(change.sizes - 1, 0), added)
    weights = change.has_group / (change.variance + others)
    from_groups = belongs @ (weights * (change.group_likes - others - 0.5))

    together = np.outer(shares, shares) * change.has_pair
    together *= max((change.pair_likes * change.has_pair).sum(), 0) / (together.sum() or 1)
    weights = (change.has_pair / (change.variance + together)).astype(np.float32)
    residuals = (weights * (change.pair_likes - together)).astype(np.float32)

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
