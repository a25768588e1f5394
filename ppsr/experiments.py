"""Comparing variants in a way that stays valid however often the result is looked at.

The intervals come from the normal mixture test of "Always Valid Inference: Continuous Monitoring of
A/B Tests" (Johari, Koomen, Pekelis and Walsh). Each holds at all times together, so it is wider
than one for a single look.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt

from scipy.special import chdtrc

FALSE_ALARMS = 0.05
# In standard errors: the planned size finds the planned lift nine times in ten.
POWER_MARGIN = 1.28
# The normal approximation needs this many users in each variant, and this many conversions in all.
FEWEST_USERS, FEWEST_CONVERSIONS = 100, 30
# A fair split is this unlikely to look as uneven as one that is reported.
UNEVEN_BELOW = 1e-4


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
class Variant:
    # Of the users that it is meant to get. The shares of an experiment add up to 1.
    share: float
    users: int
    # How many of them did what the experiment counts, once or more.
    conversions: int


@dataclass(frozen=True)
class Comparison:
    """Variants are named by their place. The first is the control."""

    # Each other variant's rate less the control's. Empty until there is enough to go on.
    differences: Sequence[Estimate] = ()
    winner: int | None = None
    # No variant differs from the control by as much as the planned lift.
    is_tie: bool = False
    # In all variants together. None until the rate can be estimated.
    users_needed: int | None = None
    is_uneven: bool = False


def margin(variance: float, effect: float, false_alarms: float = FALSE_ALARMS) -> float:
    """Half the width of an estimate's interval, which is tightest for effects of that size."""
    mixed = variance + effect**2
    return sqrt(variance * mixed / effect**2 * log(mixed / variance / false_alarms**2))


def rate(conversions: int, users: int, lift: float) -> Estimate:
    """The share of the users who converted. Two of each kind are added for the interval's sake."""
    smoothed = (conversions + 2) / (users + 4)
    half = margin(smoothed * (1 - smoothed) / (users + 4), max(lift * smoothed, 1 / (users + 4)))
    return Estimate(conversions / max(users, 1), max(smoothed - half, 0), min(smoothed + half, 1))


def mean(total: float, squares: float, users: int, buyers: int, lift: float) -> Mean:
    """The mean of an amount for each user, from the sum of the amounts and of their squares.

    A few buyers have rarely placed the large orders that dominate revenue, so an interval from
    their amounts would be far too narrow.
    """
    value = total / max(users, 1)
    if buyers < FEWEST_CONVERSIONS:
        return Mean(value)
    variance = (squares / max(users, 1) - value**2) / max(users - 1, 1)
    half = margin(variance, max(lift * abs(value), sqrt(variance))) if variance > 0 else 0
    return Mean(value, value - half, value + half)


def compare(variants: Sequence[Variant], lift: float) -> Comparison:
    """`lift` is the smallest relative change in the rate that is worth finding, such as 0.1."""
    control, *others = variants
    users, conversions = sum(v.users for v in variants), sum(v.conversions for v in variants)
    misfit = sum((v.users - users * v.share) ** 2 / (users * v.share or 1) for v in variants)
    is_uneven = bool(chdtrc(len(others), misfit) < UNEVEN_BELOW)
    too_few = min(v.users for v in variants) < FEWEST_USERS
    if too_few or min(conversions, users - conversions) < FEWEST_CONVERSIONS:
        return Comparison(is_uneven=is_uneven)

    pooled = conversions / users
    spread, effect, false_alarms = pooled * (1 - pooled), lift * pooled, FALSE_ALARMS / len(others)
    differences = []
    for variant in others:
        gap = variant.conversions / variant.users - control.conversions / control.users
        half = margin(spread * (1 / variant.users + 1 / control.users), effect, false_alarms)
        differences.append(Estimate(gap, gap - half, gap + half))

    def is_enough(total: int) -> bool:
        variance = spread / total * (1 / control.share + 1 / min(v.share for v in others))
        return effect >= margin(variance, effect, false_alarms) + POWER_MARGIN * sqrt(variance)

    better = [place for place, each in enumerate(differences, start=1) if each.low > 0]
    winner = max(better, key=lambda place: differences[place - 1].value, default=None)
    if all(each.high < 0 for each in differences):
        winner = 0
    is_tie = winner is None and all(-effect < d.low and d.high < effect for d in differences)
    needed = bisect_left(range(1, 10**12), True, key=is_enough) + 1
    return Comparison(differences, winner, is_tie, needed, is_uneven)
