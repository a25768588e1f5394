"""The best items of a set of scores, each with the source that did most to put it there."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

SOCIAL = "social"
CLUSTER = "cluster"
POPULAR = "popular"
TRENDING = "trending"
# No source speaks for the item: it only fills the list.
FALLBACK = "fallback"

# What each source adds to every item's score.
Scores = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Pick:
    item: int
    score: float
    source: str


def best(scores: Scores, allowed: np.ndarray, n: int, *, fill: bool = True) -> list[Pick]:
    """Up to `n` allowed items, best first. Ties go to the earlier position.

    Without `fill`, only items with a positive score are taken.
    """
    total = sum(scores.values(), np.zeros(len(allowed)))
    items = np.flatnonzero(allowed if fill else allowed & (total > 0))
    values = total[items]
    if len(items) > n:
        lowest = np.partition(values, -n)[-n]
        kept = np.concatenate([np.flatnonzero(values > lowest), np.flatnonzero(values == lowest)])
        items, values = items[kept[:n]], values[kept[:n]]
    chosen = items[np.lexsort((items, -values))].tolist()
    return [Pick(item, float(total[item]), _main_source(scores, item)) for item in chosen]


def _main_source(scores: Scores, item: int) -> str:
    shares = {source: added[item] for source, added in scores.items() if added[item] > 0}
    return max(shares, key=shares.__getitem__, default=FALLBACK)
