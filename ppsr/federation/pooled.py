"""What a member derives from the fused graph in order to score.

A user's chance of liking each item is taken to be `rates + directions @ z`, with z standard
normal. Noise spreads evenly over all directions while tastes gather in a few, so keeping only
the strongest removes most of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.federation.codes import Codes, positions
from ppsr.federation.graph import Graph
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.wire import Packed, require

DIRECTIONS = 64
# Scaling each user to one length hides part of the taste of those whose taste is strongest.
AMPLIFICATION = 1.4
FILLING_STEPS = 4
# The share of the variance along a direction of taste that one feature is expected to explain.
FEATURE_SHARE = 0.05
# Features overlap, as age and occupation do, so their effects would add up to too much.
FEATURE_DAMPING = 0.65
# Below this rate, one like says no more about a user for the item being rarer still.
RARE_RATE = 0.01


def taste_directions(graph: Graph) -> Floats:
    """core × directions, in the graph's effects: those that stand above the noise."""
    if not graph.pair_effects.any():
        return np.zeros((len(graph.core), 0), dtype=np.float32)
    trust = graph.pair_weights / graph.pair_weights.max()
    observed = trust * graph.pair_effects
    # A covariance has no negative eigenvalue, so the lowest shows how far noise alone reaches.
    edge = -float(eigh(observed, eigvals_only=True, subset_by_index=(0, 0))[0])
    directions = _above(edge, observed)
    # Where few cohorts or none have two items together, what they share with others links them.
    for _ in range(FILLING_STEPS):
        directions = _above(edge, observed + (1 - trust) * (directions @ directions.T))
    return directions


def feature_effects(graph: Graph, directions: Floats) -> Floats:
    """features × core: what having each feature adds to each item's rate.

    An effect is first fitted as a mix of the directions of taste. What is left of it is shrunk by
    its share of noise, as James and Stein's estimator does.
    """
    effects = np.zeros(graph.group_effects.shape, np.float32)
    prior = np.eye(directions.shape[1]) / FEATURE_SHARE
    for row in np.flatnonzero(graph.group_precision.any(axis=1)):
        measured, precision = graph.group_effects[row], graph.group_precision[row]
        weighed = directions.T * precision
        along = directions @ np.linalg.solve(weighed @ directions + prior, weighed @ measured)
        rest = measured - along
        beyond_noise = max(float(precision @ rest**2) - np.count_nonzero(precision), 0)
        signal = precision * beyond_noise / precision.sum()
        effects[row] = along + rest * signal / (1 + signal)
    return np.asarray(FEATURE_DAMPING * effects * np.sqrt(graph.rates[graph.core]))


def _above(edge: float, covariance: Floats) -> Floats:
    size = len(covariance)
    values, vectors = eigh(covariance, subset_by_index=(max(size - DIRECTIONS, 0), size - 1))
    strong = values > edge
    # Noise lifts an eigenvalue and turns its vector. This undoes both, on average.
    return np.asarray(vectors[:, strong] * (values[strong] ** 2 - edge**2) ** 0.25)


class Inference:
    """From a few likes to the expected z, for users who can see only some of the items."""

    def __init__(self, directions: Floats, rates: Floats, can_see: Mask) -> None:
        self._total = max(float(rates[can_see].sum()), RARE_RATE)
        self._evidence = directions * (can_see / (rates + RARE_RATE))[:, None].astype(np.float32)
        self._information = self._evidence.T @ directions

    def taste(self, likes: Floats, expected: Floats) -> Floats:
        """`likes` are from 0 to 1 for each item, and `expected` the user's rates without them."""
        surprise = (likes - likes.sum() / self._total * expected) @ self._evidence
        return np.linalg.solve(self._certainty(likes), surprise)

    def support(self, likes: Floats, direction: Floats) -> Floats:
        """How much each of the likes adds to the rate of the item that lies in this direction."""
        return np.asarray(
            likes * (self._evidence @ np.linalg.solve(self._certainty(likes), direction))
        )

    def _certainty(self, likes: Floats) -> Floats:
        identity = np.eye(len(self._information), dtype=np.float32)
        return np.asarray(identity + likes.sum() / self._total * self._information)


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
    users: Integers
    labels: list[bytes]
    items: Codes
    # The share of users who like each item.
    rates: Floats
    # members × items
    holds: Mask
    core: Positions
    # core × directions of taste
    directions: Floats
    features: Codes
    # features × core: what having the feature adds to the rate.
    effects: Floats
    # features × core: whether the graph joins the two directly.
    has_edge: Mask
    # Encoded, or empty where a study does without MuKGCN.
    network: bytes

    @classmethod
    def build(cls, graph: Graph, network: Network | None) -> Self:
        """The model of a graph, with the network that the hub trained on it."""
        if network:
            is_ours = network.graph == graph.digest() and len(network.bias) == len(graph.core)
            require(is_ours, "The network was not trained on this graph")
        directions = taste_directions(graph)
        direct, has_edge = feature_effects(graph, directions), graph.group_precision > 0
        # Where no member has both a feature and an item, other features lead from one to the other.
        effects = np.where(has_edge, direct, _associations(graph) @ direct)
        return cls(
            members=graph.members,
            users=graph.users,
            labels=graph.labels,
            items=graph.items,
            rates=graph.rates,
            holds=graph.holds,
            core=graph.core,
            directions=AMPLIFICATION * directions * np.sqrt(graph.rates[graph.core])[:, None],
            features=graph.features,
            effects=effects.astype(np.float32),
            has_edge=has_edge,
            network=network.encode() if network else b"",
        )


def _associations(graph: Graph) -> Floats:
    """features × features: the share of those with the first who also have the second."""
    singles = np.flatnonzero(graph.is_single)
    ends = positions(graph.groups[singles, 0], graph.groups)
    pairs = np.flatnonzero((ends >= 0).all(axis=1) & ~graph.is_single)
    sizes = graph.group_sizes
    both = sizes[:, pairs]
    shares = np.zeros((len(singles), len(singles)))
    for first, second in (ends[pairs].T, ends[pairs].T[::-1]):
        having_first = (sizes[:, singles[first]] * (both > 0)).sum(axis=0)
        shares[first, second] = both.sum(axis=0) / np.maximum(having_first, both.sum(axis=0))
    return shares
