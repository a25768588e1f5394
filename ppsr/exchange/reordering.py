"""Step 6: the recommender drew the noise, so it can tell which places were won by luck.

This uses nothing but the ranking and the recommender's own data, so it costs no privacy.
"""

from collections.abc import Sequence

import numpy as np

from ppsr.exchange.blinding import DUMMY, Blinding
from ppsr.exchange.recommender_side import check_positions, unshuffle
from ppsr.exchange.weights import TOTAL_WEIGHT

# A target's neighbours agree more than the whole panel does, so the top degrees run higher.
AGREEMENT = 2


def typical_slots(mean_preferences: Sequence[float], blinding: Blinding) -> list[float]:
    """What the slots would hold for an ordinary target, with this noise, highest first."""
    shuffle = np.array(blinding.shuffle)
    degrees = AGREEMENT * TOTAL_WEIGHT * np.array(mean_preferences)[shuffle]
    return np.sort(np.where(shuffle == DUMMY, 0, degrees) + blinding.noise)[::-1].tolist()


def best_first(blinding: Blinding, typical: Sequence[float], positions: Sequence[int]) -> list[int]:
    """The ranked candidates, by the value that their place suggests, less their own noise."""
    check_positions(positions, len(blinding.shuffle))
    degree = {at: value - blinding.noise[at] for at, value in zip(positions, typical, strict=False)}
    return unshuffle(blinding.shuffle, sorted(positions, key=degree.__getitem__, reverse=True))
