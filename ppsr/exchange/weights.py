"""Step 2 of the exchange: the provider turns one target's similarities into small integers."""

import random
import secrets

import numpy as np
from numpy.typing import NDArray

from ppsr.exchange.terms import LARGEST_WEIGHT, NEIGHBOURS

CLOSEST = 20


def weigh(
    similarities: NDArray[np.floating],
    eligible: NDArray[np.bool_],
    rng: random.Random | None = None,
) -> NDArray[np.int64]:
    """One weight, 0 to `LARGEST_WEIGHT`, for each panel member."""
    rng = rng or secrets.SystemRandom()
    members = np.flatnonzero(eligible)
    lots = np.frombuffer(rng.randbytes(8 * len(members)), dtype=np.uint64)
    nearest = members[np.lexsort((lots, -similarities[members]))[:NEIGHBOURS]]
    ranks = np.arange(1, len(nearest) + 1)
    weights = np.zeros(len(eligible), dtype=np.int64)
    weights[nearest] = np.ceil(LARGEST_WEIGHT * np.minimum(1, CLOSEST / ranks))
    return weights
