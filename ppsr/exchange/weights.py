"""Step 2 of the exchange: the provider turns one target's similarities into small integers."""

import random
import secrets

import numpy as np

from ppsr.arrays import Floats, Integers, Mask
from ppsr.exchange.terms import LARGEST_WEIGHT, NEIGHBOURS, ExchangeError, Method

# This many neighbours share the largest weight, so that none of them stands out in the result.
CLOSEST = {Method.DIRECT: 20, Method.STORED_ROWS: 40}
# A steeper fall makes lists more personal, but leaves less signal to outweigh the noise, and tells
# the recommender more about who the nearest are. `ppsr audit` measures the last.
FALL_OFF = 1.35


def weights_by_rank(method: Method) -> Integers:
    """15 × (closest ÷ rank)^1.35, capped at 15 and rounded, for the ranks from 1 to 200."""
    shares = np.minimum(1, CLOSEST[method] / np.arange(1, NEIGHBOURS + 1)) ** FALL_OFF
    return np.asarray(np.rint(LARGEST_WEIGHT * shares), np.int64)


def weigh(
    similarities: Floats, eligible: Mask, rng: random.Random | None = None, *, method: Method
) -> Integers:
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
    if len(members) > NEIGHBOURS:
        # Sorting a large panel would cost more than the rest of an exchange.
        theirs = similarities[members]
        members = members[theirs >= np.partition(theirs, -NEIGHBOURS)[-NEIGHBOURS]]
    lots = np.frombuffer(rng.randbytes(8 * len(members)), dtype=np.uint64)
    nearest = members[np.lexsort((lots, -similarities[members]))[:NEIGHBOURS]]
    weights = np.zeros(len(eligible), dtype=np.int64)
    weights[nearest] = weights_by_rank(method)[: len(nearest)]
    return weights


def check_weights(weights: Integers) -> None:
    """Raises unless the weights are such as `weigh` gives."""
    if weights.ndim != 1 or not np.issubdtype(weights.dtype, np.integer):
        raise ExchangeError("Weights must be a vector of integers.")
    # Together these limits keep the total within the budget, on which the slots' size rests.
    if np.any(weights < 0) or np.any(weights > LARGEST_WEIGHT):
        raise ExchangeError(f"Weights must be from 0 to {LARGEST_WEIGHT}.")
    if np.count_nonzero(weights) > NEIGHBOURS:
        raise ExchangeError(f"At most {NEIGHBOURS} panel members may have a weight.")
