"""Ways to poison a federation, for the demo and for measuring the checks."""

from dataclasses import replace

import numpy as np

from ppsr.federation.upload import Cohort


def push(cohort: Cohort, items: int = 20) -> Cohort:
    """Unpopular items swap all their sums with the best-liked, so the cohort still adds up."""
    by_likes = np.argsort(cohort.item_likes, kind="stable")
    items = min(items, len(by_likes) // 2)
    swapped = np.concatenate([by_likes[:items], by_likes[::-1][:items]])
    codes = cohort.items.copy()
    codes[swapped] = codes[np.roll(swapped, items)]
    return replace(cohort, items=codes).in_order()


def shuffle(cohort: Cohort, seed: int = 0) -> Cohort:
    """Every item gets another's sums."""
    return replace(cohort, items=np.random.default_rng(seed).permutation(cohort.items)).in_order()


def inflate(cohort: Cohort, times: int = 10) -> Cohort:
    """Every item's likes are multiplied, to outweigh the other members."""
    return replace(cohort, item_likes=cohort.item_likes * times)
