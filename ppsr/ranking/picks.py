"""The best items of a set of scores, each with the source that did most to put it there."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

SOCIAL = "social"
COLLABORATIVE = "collaborative"
CLUSTER = "cluster"
POPULAR = "popular"
TRENDING = "trending"
# No source speaks for the item: it only fills the list.
FALLBACK = "fallback"

_STRIPES = 512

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
    totals = total(scores, len(allowed))
    totals[~allowed] = -np.inf
    chosen = top(totals, n, above=-np.inf if fill else 0).tolist()
    return [Pick(item, float(totals[item]), _main_source(scores, item)) for item in chosen]


def total(scores: Scores, size: int) -> np.ndarray:
    totals = np.zeros(size, np.result_type(np.float32, *scores.values()))
    for added in scores.values():
        totals += added
    return totals


def top(values: np.ndarray, n: int, above: float = -np.inf) -> np.ndarray:
    """The positions of up to `n` values over `above`, largest first and then earliest first."""
    if n < _STRIPES < len(values):
        # The nth largest of any n or more values is a cheap bound, which few others pass.
        stripes = values[: len(values) // _STRIPES * _STRIPES].reshape(-1, _STRIPES)
        bound = np.partition(stripes.max(axis=0), -n)[-n]
        items = np.flatnonzero(values >= bound if bound > above else values > above)
    else:
        items = np.flatnonzero(values > above)
    if len(items) > 4 * n:
        items = items[values[items] >= np.partition(values[items], -n)[-n]]
    return items[np.argsort(-values[items], kind="stable")[:n]]


def _main_source(scores: Scores, item: int) -> str:
    shares = {source: added[item] for source, added in scores.items() if added[item] > 0}
    return max(shares, key=shares.__getitem__, default=FALLBACK)
