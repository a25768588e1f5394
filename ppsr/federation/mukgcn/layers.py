"""Lines 4 to 11 of Algorithm 1, written once for jax (to train) and numpy (to score)."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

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
    """audiences × items, where an audience is the vector of a set of features.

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
