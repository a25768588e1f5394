"""Step 6: the recommender drew the noise, so it can tell which places were won by luck.

This uses nothing but the ranking and that noise, so it costs no privacy.
"""

import math
from collections.abc import Sequence

from ppsr.exchange.blinding import Blinding
from ppsr.exchange.recommender_side import check_positions, unshuffle
from ppsr.exchange.weights import TOTAL_WEIGHT

# Slots fall by about this share of the largest possible degree for each e-fold of their place. The
# panel's popularity is no guide to that: a target's neighbours agree far more than the panel does,
# and assuming too gentle a fall would sort the list by its noise alone.
FALL = 0.08


def best_first(blinding: Blinding, largest_preference: int, positions: Sequence[int]) -> list[int]:
    """The ranked candidates, by the value that their place suggests, less their own noise."""
    check_positions(positions, len(blinding.shuffle))
    fall = FALL * TOTAL_WEIGHT * largest_preference
    degree = {
        position: -fall * math.log(place) - blinding.noise[position]
        for place, position in enumerate(positions, 1)
    }
    return unshuffle(blinding.shuffle, sorted(positions, key=degree.__getitem__, reverse=True))
