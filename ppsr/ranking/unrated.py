"""Places in a list for items that nobody has rated.

Held-out likes cannot speak for such an item, and it cannot earn any until it is shown. So the
best of those that neighbour a user's likes get one place in ten, whatever the weights are.
"""

import numpy as np

from ppsr.ranking.picks import top

# Counted from 0. The first is kept for new items: those that came after every rated one.
PLACES = np.array([7, 17, 27, 37, 47])


def lifts(
    totals: np.ndarray, unrated: np.ndarray, affinities: np.ndarray, newest_rated: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the `unrated` items get a place, and what that adds to their `totals`."""
    is_new = unrated > newest_rated
    places = PLACES if is_new.any() else PLACES[1:]
    # Of equals, the latest has had the least chance.
    chosen = unrated[np.lexsort((-unrated, -affinities, ~is_new))[: len(places)]]
    leaders = totals[top(totals, PLACES[-1] + 1, above=0)]
    # Each lifted item moves those after it down by one.
    overtaken = places[: len(chosen)] - np.arange(len(chosen))
    needed = np.pad(leaders, (0, PLACES[-1] + 1))[overtaken] * 1.0001 + 1e-6
    return chosen, np.maximum(needed - totals[chosen], 0)
