"""Each variant's outcomes added up. The totals name no user, and are all that a result needs.

The outcomes that are compared are first made less noisy, in two ways that know nothing of who has
which variant. The few largest revenues are capped. Then whatever a user's past predicts is taken
away, as in "Improving the Sensitivity of Online Controlled Experiments by Utilizing Pre-Experiment
Data" (Deng, Xu, Kohavi and Walker), which calls this CUPED.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from ppsr.arrays import Floats, Records
from ppsr.credit import DAY
from ppsr.experiments.outcomes import CLICK, MEASURES, METRIC, PURCHASE_NAME, REVENUE

FEWEST_CAPPED = 3


@dataclass(frozen=True)
class Sums:
    """Of one measure, over some users."""

    users: int = 0
    # How many of them have done it.
    acted: int = 0
    total: float = 0
    squares: float = 0

    @property
    def mean(self) -> float:
        """For each user."""
        return self.total / max(self.users, 1)

    @property
    def variance(self) -> float:
        """Between the users."""
        return max(self.squares - self.total * self.mean, 0) / max(self.users - 1, 1)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.users + other.users,
            self.acted + other.acted,
            self.total + other.total,
            self.squares + other.squares,
        )


@dataclass(frozen=True)
class Totals:
    """For each measure, every variant's sums, in the order of the plan."""

    overall: dict[str, list[Sums]]
    credited: dict[str, list[Sums]]
    # Of the metric and of revenue, capped and adjusted.
    compared: dict[str, list[Sums]]
    # In the comparison, nobody's revenue counts for more than this.
    revenue_cap: float | None = None
    # How many users have feedback that follows from a list, and yet is dated before their first.
    dated_early: int = 0


def add_up(participants: Records, overall: Records, credited: Records, variants: int) -> Totals:
    """The outcomes are those of `outcomes.after`."""

    def sums(outcomes: Floats, values: Floats) -> list[Sums]:
        columns = (np.ones(len(values)), outcomes != 0, values, values**2)
        counted = [np.bincount(participants["variant"], each, variants) for each in columns]
        rows = np.transpose(counted).tolist()
        return [Sums(int(users), int(acted), *amounts) for users, acted, *amounts in rows]

    past = _predictors(participants)
    return Totals(
        {name: sums(overall[name], overall[name]) for name in (*MEASURES, METRIC)},
        {name: sums(credited[name], credited[name]) for name in MEASURES},
        {
            name: sums(overall[name], _adjusted(_capped(overall[name]), past))
            for name in (METRIC, REVENUE)
        },
        _cap(overall[REVENUE]),
        int(np.any([credited[name] > overall[name] for name in (CLICK, PURCHASE_NAME)], 0).sum()),
    )


def _cap(amounts: Floats) -> float | None:
    """The largest size after the few largest, or None if there are only those few.

    They grow in number far more slowly than the buyers do. So a large experiment comes ever closer
    to measuring all revenue, where a fixed percentile would always leave out the same share.
    """
    sizes = np.abs(amounts[amounts != 0])
    capped = max(FEWEST_CAPPED, isqrt(len(sizes)) // 3)
    return float(np.partition(sizes, -capped - 1)[-capped - 1]) if len(sizes) > capped else None


def _capped(amounts: Floats) -> Floats:
    cap = _cap(amounts)
    return amounts if cap is None else amounts.clip(-cap, cap)


def _predictors(participants: Records) -> Floats:
    """Users × predictors, each with a mean of 0. None of them can be changed by a variant."""
    if not len(participants):
        return np.zeros((0, 1))
    # Someone who was assigned earlier has had longer to do what they usually do.
    days = (participants["time"].max() - participants["time"]) / DAY
    habits = [participants["is_newcomer"], *map(_capped, participants["before"].T)]
    columns = np.column_stack([days, *habits, *(habit * days for habit in habits)])
    columns -= columns.mean(axis=0)
    return np.asarray(columns / np.abs(columns).max(axis=0).clip(min=1e-9))


def _adjusted(outcomes: Floats, predictors: Floats) -> Floats:
    """Less what the predictors explain, which leaves the mean of all users as it is."""
    slopes = np.linalg.lstsq(predictors.T @ predictors, predictors.T @ outcomes, rcond=1e-10)[0]
    return np.asarray(outcomes - predictors @ slopes)
