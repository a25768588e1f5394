"""The item–item edges as a few directions in which users' tastes differ.

A user's chance of liking each item is taken to be `rates + directions @ z`, with z standard
normal. Noise spreads evenly over all directions while tastes gather in a few, so keeping only
the strongest removes most of it.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from ppsr.federation.estimates import Excess, spreads
from ppsr.federation.graph import Graph

DIRECTIONS = 64
# The cap on each user's likes hides part of the taste of those who like the most.
AMPLIFICATION = 1.3
DOUBTING_USERS = 200
FILLING_STEPS = 2
UNEXPLAINED_SHARE = 0.4
# Below this rate, one like says no more about a user for the item being rarer still.
RARE_RATE = 0.01
# Iteration beats a full decomposition from about this many items.
_LARGE = 400


def taste_directions(graph: Graph) -> np.ndarray:
    """core × directions"""
    pairs, spread = Excess.of_pairs(graph), spreads(graph)
    covariance = pairs.rates(DOUBTING_USERS) / np.outer(spread, spread)
    if not covariance.any():
        return np.zeros((len(spread), 0), dtype=np.float32)
    directions = _strongest(covariance)
    # Two items that no member has together are linked through those that a third has with each.
    for _ in range(FILLING_STEPS):
        directions = _strongest(np.where(pairs.users > 0, covariance, directions @ directions.T))
    return AMPLIFICATION * directions * spread[:, None]


def denoised(effects: np.ndarray, directions: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each row, with most of what fits no direction of taste taken out as noise."""
    basis, _ = np.linalg.qr(directions / spread[:, None])
    explained = (effects / spread) @ basis @ basis.T * spread
    return explained + UNEXPLAINED_SHARE * (effects - explained)


class Inference:
    """From a few likes to the expected z, for users who can see only some of the items."""

    def __init__(self, directions: np.ndarray, rates: np.ndarray, can_see: np.ndarray) -> None:
        self._total = max(float(rates[can_see].sum()), RARE_RATE)
        self._evidence = directions * (can_see / (rates + RARE_RATE))[:, None].astype(np.float32)
        self._information = self._evidence.T @ directions

    def taste(self, likes: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """`likes` are from 0 to 1 for each item, and `expected` the user's rates without them."""
        surprise = (likes - likes.sum() / self._total * expected) @ self._evidence
        return np.linalg.solve(self._certainty(likes), surprise)

    def support(self, likes: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """How much each of the likes adds to the rate of the item that lies in this direction."""
        return likes * (self._evidence @ np.linalg.solve(self._certainty(likes), direction))

    def _certainty(self, likes: np.ndarray) -> np.ndarray:
        identity = np.eye(len(self._information), dtype=np.float32)
        return identity + likes.sum() / self._total * self._information


def _strongest(covariance: np.ndarray) -> np.ndarray:
    size = len(covariance)
    count = min(DIRECTIONS, size // 2) + 1
    if size < _LARGE:
        values, vectors = eigh(covariance, subset_by_index=(size - count, size - 1))
    else:
        start = np.random.default_rng(0).normal(size=size).astype(np.float32)
        values, vectors = eigsh(covariance, count, which="LA", v0=start, tol=1e-3)
    # The first one left out shows how large noise alone makes a direction.
    values = np.maximum(values, 0)
    strengths = np.sqrt(values**2 - values[0] ** 2)
    return (vectors * np.sqrt(strengths))[:, strengths > 0]
