"""Step 2 of the exchange: the provider turns one target's similarities into small integers."""

import random
import secrets

import numpy as np

from ppsr.arrays import Floats, Integers, Mask
from ppsr.exchange.terms import LARGEST_WEIGHT, NEIGHBOURS

# This many neighbours share the largest weight, so that none of them stands out in the result.
CLOSEST = 20
# A steeper fall makes lists more personal, but leaves less signal to outweigh the noise, and tells
# the recommender more about who the nearest are. `ppsr audit` measures the last.
FALL_OFF = 1.35

_RANKS = np.arange(1, NEIGHBOURS + 1)
_WEIGHT_BY_RANK = np.rint(LARGEST_WEIGHT * np.minimum(1, CLOSEST / _RANKS) ** FALL_OFF)
TOTAL_WEIGHT = int(_WEIGHT_BY_RANK.sum())


def weigh(similarities: Floats, eligible: Mask, rng: random.Random | None = None) -> Integers:
    """One weight for each panel member, from `LARGEST_WEIGHT` for the nearest down to 0.

    Only the nearest `NEIGHBOURS` eligible members get any weight, which keeps the total within
    `WEIGHT_BUDGET`. A weight depends on rank alone, so the total says nothing about the target.

    Equal similarities are ranked by lot. A target with few ties is thereby filled up with a
    random sample of the panel, and their list drifts to what is popular instead of to noise.
    """
    if similarities.shape != eligible.shape:
        raise ValueError("similarities and eligible must both have one entry per panel member")
    rng = rng or secrets.SystemRandom()
    members = np.flatnonzero(eligible)
    lots = np.frombuffer(rng.randbytes(8 * len(members)), dtype=np.uint64)
    nearest = members[np.lexsort((lots, -similarities[members]))[:NEIGHBOURS]]
    weights = np.zeros(len(eligible), dtype=np.int64)
    weights[nearest] = _WEIGHT_BY_RANK[: len(nearest)]
    return weights
