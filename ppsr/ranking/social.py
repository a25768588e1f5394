"""Scoring a social list, allowing for the noise in the exchange that made it.

Where likes are spread thinly, degrees are small, and noise alone lifts some little-liked items into
a list. The better liked an item is, the likelier it is there on merit.
"""

import numpy as np

from ppsr.exchange.terms import LARGEST_WEIGHT, LIST_LENGTH, WEIGHT_BUDGET

# The place in the list at which an item's score has halved.
HALF_RANK = 10
# About what the provider's weights add up to.
TOTAL_WEIGHT = WEIGHT_BUDGET / 4
# The doubt, as a share of the users, when noise drowns every degree.
MOST_DOUBT = 0.2


def doubt(likes: np.ndarray, users: int, epsilon: float) -> float:
    """The number of likes at which a listed item is as likely to be noise as not.

    Laplace noise reaches the list with a chance that falls exponentially in the degree needed,
    and the degree of the last of the most liked items stands for that.
    """
    leaders = np.sort(likes[likes > 0])[-LIST_LENGTH:]
    if not len(leaders):
        return 0.0
    needed = TOTAL_WEIGHT * leaders[0] / users
    return float(MOST_DOUBT * users * np.exp(-needed * epsilon / LARGEST_WEIGHT))


def list_scores(popularity: np.ndarray, greatest: float, doubt: float) -> np.ndarray:
    """For listed items of this `popularity`, in order. The first gets 1 if it is the `greatest`."""
    likes = np.append(popularity, greatest).clip(min=1)
    merit = likes / (likes + doubt)
    return merit[:-1] / merit[-1] / (1 + np.arange(len(popularity)) / HALF_RANK)
