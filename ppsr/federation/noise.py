"""Discrete Laplace noise for millions of cells, and what is left of a count after it.

Each draw compares 64 random bits with a table of integers, so no floating-point gap can give a
count away, and every probability is right to within 2⁻⁶⁴.
"""

from collections.abc import Callable
from decimal import Decimal, localcontext
from functools import cache

import numpy as np
from scipy.stats import poisson

from ppsr.federation.terms import NOISE_SCALE, SMALLEST_CELL

BOUND = 40 * NOISE_SCALE
_DECAY = np.exp(-1 / NOISE_SCALE)
VARIANCE = float(2 * _DECAY / (1 - _DECAY) ** 2)

# Gives that many random bytes: `secrets.token_bytes`, or a seeded generator's in a study.
Randomness = Callable[[int], bytes]


def noised(counts: np.ndarray, randomness: Randomness) -> np.ndarray:
    """The counts, each with its own draw of noise."""
    draws = np.frombuffer(randomness(8 * counts.size), "<u8").reshape(counts.shape)
    return np.asarray(counts + np.searchsorted(_cumulative(), draws, side="right") - BOUND)


def without_small(noisy: np.ndarray) -> np.ndarray:
    """The counts, with zero for those under the smallest that is uploaded."""
    return np.where(noisy >= SMALLEST_CELL, noisy, 0)


def expected_cell(mean: np.ndarray) -> np.ndarray:
    """The average uploaded cell, noised and perhaps dropped, of a Poisson count with this mean."""
    means, bias = _bias()
    return np.asarray(mean + np.interp(mean, means, bias))


@cache
def _cumulative() -> np.ndarray:
    """2⁶⁴ × P(noise ≤ x), for x from −BOUND to BOUND − 1."""
    with localcontext(prec=50):
        decay = (Decimal(-1) / NOISE_SCALE).exp()
        lower = [int(2**64 * decay**size / (1 + decay)) for size in range(BOUND, 0, -1)]
    return np.array(lower + [2**64 - share for share in reversed(lower)], dtype=np.uint64)


@cache
def _bias() -> tuple[np.ndarray, np.ndarray]:
    means, counts = np.linspace(0, 40, 161), np.arange(120)
    noise = np.arange(-BOUND, BOUND + 1)
    chance = _DECAY ** np.abs(noise) * (1 - _DECAY) / (1 + _DECAY)
    uploaded = without_small(counts[:, None] + noise) @ chance
    return means, poisson.pmf(counts, means[:, None]) @ (uploaded - counts)
