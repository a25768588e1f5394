"""What a member derives from the fused graph in order to score.

A user's chance of liking each item is taken to be `rates + directions @ z`, with z standard
normal. Noise spreads evenly over all directions while tastes gather in a few, so keeping only
the strongest removes most of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from ppsr.arrays import Mask, Positions
from ppsr.federation.codes import Codes, positions
from ppsr.federation.estimates import Excess, like_rates, spreads
from ppsr.federation.graph import ABSENT, Graph
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.wire import Packed, require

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
    return np.asarray(AMPLIFICATION * directions * spread[:, None])


def denoised(effects: np.ndarray, directions: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each row, with most of what fits no direction of taste taken out as noise."""
    basis, _ = np.linalg.qr(directions / spread[:, None])
    explained = (effects / spread) @ basis @ basis.T * spread
    return np.asarray(explained + UNEXPLAINED_SHARE * (effects - explained))


class Inference:
    """From a few likes to the expected z, for users who can see only some of the items."""

    def __init__(self, directions: np.ndarray, rates: np.ndarray, can_see: Mask) -> None:
        self._total = max(float(rates[can_see].sum()), RARE_RATE)
        self._evidence = directions * (can_see / (rates + RARE_RATE))[:, None].astype(np.float32)
        self._information = self._evidence.T @ directions

    def taste(self, likes: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """`likes` are from 0 to 1 for each item, and `expected` the user's rates without them."""
        surprise = (likes - likes.sum() / self._total * expected) @ self._evidence
        return np.linalg.solve(self._certainty(likes), surprise)

    def support(self, likes: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """How much each of the likes adds to the rate of the item that lies in this direction."""
        return np.asarray(
            likes * (self._evidence @ np.linalg.solve(self._certainty(likes), direction))
        )

    def _certainty(self, likes: np.ndarray) -> np.ndarray:
        identity = np.eye(len(self._information), dtype=np.float32)
        return np.asarray(identity + likes.sum() / self._total * self._information)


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
    return np.asarray((vectors * np.sqrt(strengths))[:, strengths > 0])


DOUBTING_GROUP_USERS = 150


@dataclass(frozen=True, eq=False)
class PooledModel(Packed):
    LIMIT = 400 * 2**20
    ARRAYS = {
        "users": ("<i4", 1),
        "items": ("<u8", 1),
        "rates": ("<f4", 1),
        "holds": ("?", 2),
        "core": ("<i4", 1),
        "directions": ("<f4", 2),
        "features": ("<u8", 1),
        "effects": ("<f4", 2),
        "has_edge": ("?", 2),
    }

    members: list[str]
    users: np.ndarray
    labels: list[bytes]
    items: Codes
    # The share of users who like each item.
    rates: np.ndarray
    # members × items
    holds: np.ndarray
    core: Positions
    # core × directions of taste
    directions: np.ndarray
    features: Codes
    # features × core: what having the feature adds to the rate.
    effects: np.ndarray
    # features × core: whether the graph joins the two directly.
    has_edge: np.ndarray
    # Encoded, or empty where a study does without MuKGCN.
    network: bytes

    @classmethod
    def build(cls, graph: Graph, network: Network | None) -> Self:
        """The model of a graph, with the network that the hub trained on it."""
        if network:
            is_ours = network.graph == graph.digest() and len(network.bias) == len(graph.core)
            require(is_ours, "The network was not trained on this graph")
        directions = taste_directions(graph)
        effects = denoised(_feature_effects(graph), directions, spreads(graph))
        return cls(
            members=graph.members,
            users=graph.users,
            labels=graph.labels,
            items=graph.items,
            rates=like_rates(graph).astype(np.float32),
            holds=graph.holds != ABSENT,
            core=graph.core,
            directions=directions,
            features=graph.groups[graph.is_single, 0],
            effects=effects.astype(np.float32),
            has_edge=graph.group_likes[graph.is_single] > 0,
            network=network.encode() if network else b"",
        )


def _feature_effects(graph: Graph) -> np.ndarray:
    """Where no member has both a feature and an item, other features lead from one to the other."""
    excess = Excess.of_groups(graph)
    direct = excess.rates(DOUBTING_GROUP_USERS)[graph.is_single]
    return np.asarray(
        np.where(excess.users[graph.is_single] > 0, direct, _associations(graph) @ direct)
    )


def _associations(graph: Graph) -> np.ndarray:
    """features × features: the share of those with the first who also have the second."""
    singles = np.flatnonzero(graph.is_single)
    ends = positions(graph.groups[singles, 0], graph.groups)
    pairs = np.flatnonzero((ends >= 0).all(axis=1) & ~graph.is_single)
    sizes = graph.group_sizes * (graph.weights / graph.users)[:, None]
    both = sizes[:, pairs]
    shares = np.zeros((len(singles), len(singles)))
    for first, second in (ends[pairs].T, ends[pairs].T[::-1]):
        having_first = (sizes[:, singles[first]] * (both > 0)).sum(axis=0)
        shares[first, second] = both.sum(axis=0) / np.maximum(having_first, both.sum(axis=0))
    return shares
