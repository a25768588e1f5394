"""What a member keeps of a round in order to score: all of it derived locally but the network."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsr.federation.codes import positions
from ppsr.federation.estimates import Excess, like_rates, spreads
from ppsr.federation.graph import ABSENT, Graph
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.tastes import denoised, taste_directions
from ppsr.federation.wire import Packed, require

DOUBTING_USERS = 150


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
    items: np.ndarray
    # The share of users who like each item.
    rates: np.ndarray
    # members × items
    holds: np.ndarray
    core: np.ndarray
    # core × directions of taste
    directions: np.ndarray
    features: np.ndarray
    # features × core: what having the feature adds to the rate.
    effects: np.ndarray
    # features × core: whether the graph joins the two directly.
    has_edge: np.ndarray
    # Encoded, or empty where a study does without MuKGCN.
    network: bytes

    @classmethod
    def build(cls, graph: Graph, network: Network | None) -> Self:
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
    direct = excess.rates(DOUBTING_USERS)[graph.is_single]
    return np.where(excess.users[graph.is_single] > 0, direct, _associations(graph) @ direct)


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
