"""How unlikely a noisy count is, and when several unlikely ones are too many for chance.

Surprise is −ln of an upper bound on the probability of a count at least that large.
"""

import numpy as np
from scipy.special import xlogy
from scipy.stats import poisson

from ppsr.federation.terms import NOISE_SCALE

LEVELS = (6, 8, 11, 15, 20, 30)
# The chance, at each level, that one test doubts counts which follow its model.
FALSE_ALARM = 1e-5
# The shares of a count's excess that are tried as being noise.
_NOISE_SHARES = np.linspace(0, 1, 11)[:, None]


def surprise(counts: np.ndarray, means: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """For noisy counts whose means were estimated from `evidence` likes each.

    The true count is then negative binomial, and this is Chernoff's bound on its tail.
    """
    noise = np.maximum(counts - means, 0) * _NOISE_SHARES
    true = np.maximum(counts - noise, means)
    both = true + evidence
    sampling = xlogy(true, true / means) - xlogy(both, both / (means + evidence))
    return (sampling + noise / NOISE_SCALE).min(axis=0)


def too_surprising(surprises: np.ndarray) -> np.ndarray:
    """The positions past the highest level that more of them pass than chance allows."""
    for level in reversed(LEVELS):
        past = np.flatnonzero(surprises >= level)
        if poisson.sf(len(past) - 1, surprises.size * np.exp(-level)) < FALSE_ALARM:
            return past
    return np.zeros(0, dtype=np.int64)
