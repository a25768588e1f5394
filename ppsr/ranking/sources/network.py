"""A small causal transformer over a user's latest items. numpy serves it, and jax trains it.

It follows "Self-Attentive Sequential Recommendation" (Kang and McAuley), with cosine scores.
"""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ppsr.arrays import Floats

WIDTH, LAYERS, HEADS, LONGEST = 64, 2, 2, 50
# A cosine times the sharpness is the log of an item's odds. Starting sharp would slow learning.
FIRST_SHARPNESS = 5.0
# Where units may be dropped in training: at the input, and twice in each layer.
DROPOUT_SITES = 1 + 2 * LAYERS

# One of numpy's or of jax's.
Array = Any
Parameters = Mapping[str, Array]


def starting_parameters(items: int, rng: np.random.Generator) -> dict[str, Floats]:
    """Row 0 of "items" is for any item that the network does not know."""
    shapes = {"items": (items + 1, WIDTH), "places": (LONGEST, WIDTH)}
    for layer in range(LAYERS):
        shapes[f"attend {layer}"], shapes[f"mix {layer}"] = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH)
        shapes[f"widen {layer}"], shapes[f"narrow {layer}"] = (WIDTH, 2 * WIDTH), (2 * WIDTH, WIDTH)
    drawn = {name: rng.normal(0, 0.05, shape).astype(np.float32) for name, shape in shapes.items()}
    return drawn | {"log of sharpness": np.zeros(1, np.float32)}


def unit(xp: ModuleType, vectors: Array) -> Array:
    """Scaled to length 1 along the last axis."""
    return vectors / xp.sqrt((vectors * vectors).sum(axis=-1, keepdims=True) + 1e-8)


def states(
    xp: ModuleType,
    parameters: Parameters,
    rows: Array,
    kept: Sequence[Array] = (1,) * DROPOUT_SITES,
) -> Array:
    """For sequences × places of rows: a vector at each place, which points at the next item.

    Its product with an item's `unit` vector is the log of that item's odds.

    `xp` is numpy or jax.numpy. `kept` multiplies the units at each of the DROPOUT_SITES.
    """
    sequences, length = rows.shape
    size = WIDTH**0.5
    state = (parameters["items"][rows] + parameters["places"][:length]) * size * kept[0]
    is_later = np.triu(np.full((length, length), -1e4, np.float32), 1)
    for layer in range(LAYERS):
        three = unit(xp, state) * size @ parameters[f"attend {layer}"]
        queries, keys, values = three.reshape(sequences, length, 3, HEADS, -1).transpose(
            2, 0, 3, 1, 4
        )
        interest = queries @ keys.swapaxes(2, 3) * (HEADS / WIDTH) ** 0.5 + is_later
        interest = xp.exp(interest - interest.max(axis=-1, keepdims=True))
        gathered = interest / interest.sum(axis=-1, keepdims=True) @ values
        gathered = gathered.swapaxes(1, 2).reshape(sequences, length, WIDTH)
        state = state + gathered @ parameters[f"mix {layer}"] * kept[1 + 2 * layer]
        wide = xp.maximum(unit(xp, state) * size @ parameters[f"widen {layer}"], 0)
        state = state + wide @ parameters[f"narrow {layer}"] * kept[2 + 2 * layer]
    return unit(xp, state) * FIRST_SHARPNESS * xp.exp(parameters["log of sharpness"])
