"""Lines 27 to 33 of Algorithm 1: a fixed number of neighbours for every node."""

from dataclasses import dataclass

import numpy as np

from ppsr.federation.codes import positions
from ppsr.federation.estimates import Excess, spreads
from ppsr.federation.graph import Graph

# How many of an item's item–item edges stand beside its facts.
COMPANIONS = 8
ITSELF, LIKED_TOGETHER, FIRST_FACT = range(3)


@dataclass(frozen=True)
class Sample:
    """The core items come first, and then the nodes within reach of them."""

    # nodes × neighbours
    neighbours: np.ndarray
    relations: np.ndarray


def sample_neighbours(graph: Graph, count: int, hops: int, random: np.random.Generator) -> Sample:
    """A node with too few neighbours repeats them, and one with none has itself."""
    codes = np.union1d(graph.items, graph.facts[:, ::2])
    core = positions(codes, graph.items[graph.core])
    heads, relations, tails = _edges(graph, codes, core)
    order = np.lexsort((random.random(len(heads)), heads))
    degrees = np.bincount(heads, minlength=len(codes))
    starts = np.cumsum(degrees) - degrees
    chosen = order[starts[:, None] + np.arange(count) % degrees[:, None]]
    neighbours, relations = tails[chosen], relations[chosen]

    reached = core
    for _ in range(hops):
        reached = np.concatenate([reached, np.setdiff1d(neighbours[reached], reached)])
    # The outermost nodes' own neighbours are never read.
    renumbered = np.zeros(len(codes), dtype=np.int64)
    renumbered[reached] = np.arange(len(reached))
    _, dense = np.unique(relations[reached], return_inverse=True)
    return Sample(renumbered[neighbours[reached]], dense.reshape(len(reached), count))


def _edges(graph: Graph, codes: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Heads, relations and tails. A fact leads both ways."""
    heads, tails = positions(codes, graph.facts[:, ::2]).T
    kinds = FIRST_FACT + np.unique(graph.facts[:, 1], return_inverse=True)[1]
    closeness = Excess.of_pairs(graph).likes / spreads(graph)
    closest = np.argsort(-closeness, axis=1)[:, :COMPANIONS]
    items, ranks = np.nonzero(np.take_along_axis(closeness, closest, axis=1) > 0)
    together = [core[items], np.full(len(items), LIKED_TOGETHER), core[closest[items, ranks]]]
    edges = np.hstack([[heads, kinds, tails], [tails, kinds, heads], together])
    alone = np.setdiff1d(np.arange(len(codes)), edges[0])
    return np.hstack([edges, [alone, np.full(len(alone), ITSELF), alone]])
