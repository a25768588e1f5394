"""Comparing variants in a way that stays valid however often the result is looked at.

The intervals come from the normal mixture test of "Always Valid Inference: Continuous Monitoring of
A/B Tests" (Johari, Koomen, Pekelis and Walsh). Each holds at all times together, so it is wider
than one for a single look.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from math import log, sqrt

from scipy.special import chdtrc

from ppsr.experiments.totals import Sums

FALSE_ALARMS = 0.05
# In standard errors: the planned size finds the planned lift nine times in ten.
POWER_MARGIN = 1.28
# The normal approximation needs this many users in each variant, and this many conversions in all.
FEWEST_USERS, FEWEST_CONVERSIONS = 100, 30
# A fair split is this unlikely to look as uneven as one that is reported.
UNEVEN_BELOW = 1e-4
ROUNDING = 1e-9


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Mean:
    value: float
    # None until enough users have an amount.
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Comparison:
    """Variants are named by their place. All is empty until there is enough to go on."""

    # For every two variants, the mean of the first less that of the second.
    differences: Mapping[tuple[int, int], Estimate] = field(default_factory=dict)
    # It is better than each of the others.
    winner: int | None = None
    # The variants that nothing beats, if no two of them differ by as much as the planned lift.
    tied: Sequence[int] = ()
    # In all variants together.
    users_needed: int | None = None


def margin(variance: float, effect: float, false_alarms: float = FALSE_ALARMS) -> float:
    """Half the width of an estimate's interval, which is tightest for effects of that size."""
    if variance <= 0:
        return 0
    # In standard errors, since the squares of tiny or huge amounts may not be numbers.
    spread = max(effect / sqrt(variance), 1e-6) ** 2
    return sqrt(variance * (1 + 1 / spread) * log((1 + spread) / false_alarms**2))


def rate(sums: Sums, lift: float) -> Estimate:
    """The share of the users who converted. Two of each kind are added for the interval's sake."""
    users = sums.users + 4
    smoothed = (sums.acted + 2) / users
    half = margin(smoothed * (1 - smoothed) / users, max(lift * smoothed, 1 / users))
    return Estimate(sums.mean, max(smoothed - half, 0), min(smoothed + half, 1))


def mean(sums: Sums, lift: float) -> Mean:
    """The mean of an amount for each user.

    A few buyers have rarely placed the large orders that dominate revenue, so an interval from
    their amounts would be far too narrow.
    """
    if sums.acted < FEWEST_CONVERSIONS:
        return Mean(sums.mean)
    variance = sums.variance / sums.users
    half = margin(variance, max(lift * abs(sums.mean), sqrt(variance)))
    return Mean(sums.mean, sums.mean - half, sums.mean + half)


def is_uneven(variants: Sequence[Sums], shares: Sequence[float]) -> bool:
    """Whether chance cannot explain how far the split is from the planned shares."""
    users = sum(variant.users for variant in variants)
    misfit = sum(
        (variant.users - users * share) ** 2 / (users * share or 1)
        for variant, share in zip(variants, shares, strict=True)
    )
    return bool(chdtrc(len(variants) - 1, misfit) < UNEVEN_BELOW)


def compare(
    variants: Sequence[Sums], shares: Sequence[float], lift: float, *, is_rate: bool
) -> Comparison:
    """`shares` are the planned ones, and `lift` is the smallest relative change worth finding."""
    everyone = sum(variants, Sums())
    conversions = everyone.acted
    if is_rate:
        conversions = min(conversions, everyone.users - conversions)
    if min(each.users for each in variants) < FEWEST_USERS or conversions < FEWEST_CONVERSIONS:
        return Comparison()

    # A false winner must seem to beat the truly best variant, which has this many rivals.
    false_alarms = FALSE_ALARMS / (len(variants) - 1)
    effect, places = lift * abs(everyone.mean), range(len(variants))
    differences = {
        (one, other): _difference(variants[one], variants[other], effect, false_alarms)
        for one, other in permutations(places, 2)
    }
    beaten = {pair for pair, difference in differences.items() if difference.low > 0}
    unbeaten = [one for one in places if not any(loser == one for _, loser in beaten)]
    leader = unbeaten[0]
    has_won = all((leader, other) in beaten for other in places if other != leader)
    is_tie = len(unbeaten) > 1 and all(
        differences[pair].high < effect for pair in permutations(unbeaten, 2)
    )

    def is_enough(users: int) -> bool:
        variance = everyone.variance / users * sum(1 / share for share in sorted(shares)[:2])
        return effect >= margin(variance, effect, false_alarms) + POWER_MARGIN * sqrt(variance)

    needed = bisect_left(range(1, 10**12), True, key=is_enough) + 1
    return Comparison(differences, leader if has_won else None, unbeaten if is_tie else (), needed)


def _difference(one: Sums, other: Sums, effect: float, false_alarms: float) -> Estimate:
    """Each variant has its own variance, or that of the two together if this is larger.

    The shared one alone is too small where a small variant truly varies more. Its own alone is too
    small whenever it has, by chance, had few conversions or no large order.
    """
    shared = (one + other).variance
    variance = sum(max(each.variance, shared) / each.users for each in (one, other))
    # Where everyone has spent the same, rounding alone would otherwise name a winner.
    variance = max(variance, (ROUNDING * (one + other).mean) ** 2)
    gap, half = one.mean - other.mean, margin(variance, effect, false_alarms)
    return Estimate(gap, gap - half, gap + half)
