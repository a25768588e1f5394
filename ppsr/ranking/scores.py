"""Picking the best items by their scores."""

from collections.abc import Callable

import numpy as np

from ppsr.arrays import Floats, Mask, Positions

# Says which of some items a list may hold.
Filter = Callable[[Positions], Mask]

_STRIPES = 512


def top(values: Floats, n: int, above: float = -np.inf) -> Positions:
    """The positions of up to `n` values over `above`, largest first and then earliest first."""
    if n < _STRIPES < len(values):
        # The nth largest of any n or more values is a cheap bound, which few others pass.
        stripes = values[: len(values) // _STRIPES * _STRIPES].reshape(-1, _STRIPES).max(axis=0)
        stripes.partition(-n)
        (items,) = (values >= stripes[-n] if stripes[-n] > above else values > above).nonzero()
    else:
        (items,) = (values > above).nonzero()
    if len(items) > 4 * n:
        items = items[values[items] >= np.partition(values[items], -n)[-n]]
    return items[(-values[items]).argsort(kind="stable")[:n]]


def first_passing(order: Positions, passes: Filter, n: int) -> Positions:
    """The first `n` of these items that pass. It reads little more of them than it has to."""
    found, start, step = order[:0], 0, 2 * n + 64
    while len(found) < n and start < len(order):
        chunk = order[start : start + step]
        found = np.append(found, chunk[passes(chunk)])
        start, step = start + step, 4 * step
    return found[:n]


def first_of_each(values: Positions) -> Positions:
    """The values in their order, without repeats."""
    return values[np.sort(np.unique(values, return_index=True)[1])]
