"""What an upload may say about one person, and the noise that holds it to that.

The measure is the μ of "Gaussian Differential Privacy" (Dong, Roth and Su). If one person can move
a table of sums by a length of at most Δ, then Gaussian noise of deviation σ on each of its cells
spends μ = Δ ÷ σ. The squares of μ add up over the tables, also where one is shaped by the noisy
values of another.
"""

import math
import secrets
from collections.abc import Callable, Sequence
from fractions import Fraction
from random import Random
from statistics import NormalDist

from ppsr.exchange.noise import draw_gaussian, draw_noise

MU = 1.0
LEAST_MU, MOST_MU = 0.1, 10.0
# A person is counted in one draw in this many days.
DAYS_BETWEEN_DRAWS = 365
# At μ = 1, the favourite items of fewer users than this are lost in the noise.
FEWEST_USERS = 200

# Gives so many draws of the discrete Gaussian with that deviation.
Noise = Callable[[int, int], Sequence[int]]


def noise_scales(mu: float, columns: int) -> dict[str, float]:
    """The whole accounting: the scale of the noise on each part of a cohort, in users.

    Each part has the most that one person can move it, and its share of μ². The shares add up to 1.
    """
    parts = {
        # Laplace noise of scale b, twice, spends ε = 2 ÷ b, and that is at most μ = ε √(π ÷ 2).
        "timing": (math.sqrt(2 * math.pi), 0.02),
        "users": (1, 0.01),
        "depth": (1, 0.01),
        # A person is in a group for each of their features, and for each two of them.
        "group_sizes": (math.sqrt(columns * (columns + 1) / 2), 0.03),
        # Their likes are scaled to a length of 1.
        "item_likes": (1, 0.13),
        # So is their taste, which is added once for each of their features.
        "group_likes": (math.sqrt(columns), 0.10),
        # The products of a unit vector's entries, taken above the diagonal.
        "pair_likes": (math.sqrt(1 / 2), 0.70),
    }
    return {name: most / (mu * math.sqrt(share)) for name, (most, share) in parts.items()}


def best_auc(mu: float) -> float:
    """The most that any test of whether a person is a user can reach."""
    return NormalDist().cdf(mu / math.sqrt(2))


def guarantee(mu: float) -> str:
    """The accounting in plain words."""
    return (
        f"Noise covers all that this says about any one person, with μ = {mu:g}. Show someone a "
        "user and a stranger, with every like of both and of all your other users: they pick out "
        f"the user at most {best_auc(mu):.0%} of the time, where guessing gives 50%. A person is "
        f"counted once in {DAYS_BETWEEN_DRAWS} days, however many rounds there are."
    )


def exact_noise(source: Random) -> Noise:
    """The exact sampler on that source of randomness. A study may pass a seeded one."""
    return lambda count, deviation: draw_gaussian(count, Fraction(deviation), source)


SECRET_NOISE = exact_noise(secrets.SystemRandom())


def users_needed(counted: int, mu: float) -> int:
    """How many make a new cohort worth its noise, beside those whom earlier cohorts count."""
    return max(round(FEWEST_USERS / mu), counted // 2)


def are_enough(waiting: int, needed: int, mu: float, *, fixed: Random, fresh: Random) -> bool:
    """Whether so many waiting users make a cohort, without giving away the one who tips it.

    This is the sparse vector technique for counts (Lyu, Su and Li, "Understanding the Sparse Vector
    Technique for Differential Privacy"). Any number of answers up to the first yes spend one share
    between them, provided that `fixed` repeats itself until then.
    """
    scale = Fraction(math.ceil(noise_scales(mu, columns=1)["timing"]))
    return waiting + draw_noise(1, scale, fresh)[0] >= needed + draw_noise(1, scale, fixed)[0]
