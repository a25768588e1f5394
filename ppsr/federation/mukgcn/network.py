"""A trained MuKGCN, which scores with numpy alone."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ppsr.federation.codes import CODE, positions
from ppsr.federation.mukgcn.layers import AGGREGATORS, CONCAT, logits
from ppsr.federation.wire import Packed, ascends, require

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
    features: np.ndarray
    # nodes × sampled neighbours
    neighbours: np.ndarray
    neighbour_relations: np.ndarray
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
        return expit(logits(np, learned, sampled, self.aggregator, audience[None], items)[0])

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
