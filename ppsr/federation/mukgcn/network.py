"""MuKGCN's forward pass, written once for jax (to train) and numpy (to score), and its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import expit

from ppsr.arrays import Positions
from ppsr.federation.codes import CODE, Codes, positions
from ppsr.federation.wire import Packed, ascends, require

SUM, CONCAT, NEIGHBOUR = AGGREGATORS = ("sum", "concat", "neighbour")

# A numpy or a jax array.
Array = Any


def logits(
    xp: ModuleType,
    learned: Mapping[str, Array],
    sampled: tuple[Array, Array],
    aggregator: str,
    audiences: Array,
    items: Array,
) -> Array:
    """Lines 4 to 11 of Algorithm 1, as audiences × items. An audience is a set of features' vector.

    `sampled` holds each node's neighbours, and the relation that leads to each.
    """
    neighbours, relations = sampled
    hops = len(learned["layers"])
    # π: how much each audience cares about each relation.
    interest = audiences @ learned["relations"].T

    def represent(nodes: Array, hop: int) -> Array:
        if hop == 0:
            return learned["nodes"][nodes][None]
        attention = interest[:, relations[nodes]]
        attention = xp.exp(attention - attention.max(axis=-1, keepdims=True))
        attention = attention / attention.sum(axis=-1, keepdims=True)
        around = represent(neighbours[nodes], hop - 1)
        if hop == 1:
            near = xp.einsum("a...k,...kd->a...d", attention, around[0])
        else:
            near = (attention[..., None] * around).sum(axis=-2)
        mixed = _aggregated(xp, aggregator, represent(nodes, hop - 1), near)
        output = mixed @ learned["layers"][hop - 1]
        return xp.tanh(output) if hop == hops else xp.maximum(output, 0)

    return learned["bias"][items] + (represent(items, hops) * audiences[:, None]).sum(axis=-1)


def _aggregated(xp: ModuleType, aggregator: str, own: Array, near: Array) -> Array:
    if aggregator == CONCAT:
        return xp.concatenate([xp.broadcast_to(own, near.shape), near], axis=-1)
    return own + near if aggregator == SUM else near


MOST_DIMENSIONS = 128
MOST_NEIGHBOURS = 32
MOST_HOPS = 2
# Bounds what one audience costs a member to score, whatever the hub sends.
MOST_VALUES_PER_ITEM = 8_192
LARGEST_WEIGHT = 1e3
LEARNED = ("audiences", "nodes", "relations", "layers", "bias")


@dataclass(frozen=True, eq=False)
class Network(Packed):
    """Its first nodes are the graph's core items, in order."""

    LIMIT = 64 * 2**20
    ARRAYS = {
        "features": ("<u8", 1),
        "neighbours": ("<i4", 2),
        "neighbour_relations": ("<i4", 2),
        "audiences": ("<f4", 2),
        "nodes": ("<f4", 2),
        "relations": ("<f4", 2),
        "layers": ("<f4", 3),
        "bias": ("<f4", 1),
    }

    # The digest of the graph that it was trained on.
    graph: bytes
    aggregator: str
    features: Codes
    # nodes × sampled neighbours
    neighbours: Positions
    neighbour_relations: Positions
    # A vector for each feature, and a last one for everybody.
    audiences: np.ndarray
    nodes: np.ndarray
    relations: np.ndarray
    layers: np.ndarray
    bias: np.ndarray

    def chances(self, features: tuple[int, ...]) -> np.ndarray:
        """That someone with these features likes each core item."""
        rows = positions(self.features, np.array(features, CODE))
        audience = self.audiences[rows[rows >= 0]].sum(axis=0) + self.audiences[-1]
        learned = {name: getattr(self, name) for name in LEARNED}
        sampled = (self.neighbours, self.neighbour_relations)
        items = np.arange(len(self.bias))
        return np.asarray(
            expit(logits(np, learned, sampled, self.aggregator, audience[None], items)[0])
        )

    def validate(self) -> None:
        nodes, size = self.nodes.shape
        hops, sampled = len(self.layers), self.neighbours.shape[1]
        require(
            self.aggregator in AGGREGATORS
            and 1 <= size <= MOST_DIMENSIONS
            and 1 <= hops <= MOST_HOPS
            and 1 <= sampled <= MOST_NEIGHBOURS
            and size * sampled**hops <= MOST_VALUES_PER_ITEM
            and all((np.abs(getattr(self, name)) <= LARGEST_WEIGHT).all() for name in LEARNED),
            "it is past the limits",
        )
        require(
            ascends(self.features)
            and self.audiences.shape == (len(self.features) + 1, size)
            and self.neighbours.shape == self.neighbour_relations.shape == (nodes, sampled)
            and self.relations.shape[1] == size
            and self.layers.shape[1:] == (size * (2 if self.aggregator == CONCAT else 1), size)
            and len(self.bias) <= nodes
            and np.isin(self.neighbours, np.arange(nodes)).all()
            and np.isin(self.neighbour_relations, np.arange(len(self.relations))).all(),
            "its arrays do not fit each other",
        )
