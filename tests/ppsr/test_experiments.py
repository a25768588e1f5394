"""Seeded simulations of experiments that are looked at every day."""

import numpy as np
import pytest

from ppsr.experiments import Variant, compare, mean, rate

RUNS = 200


def daily_looks(seed, rates, users_a_day, days, lift):
    rng = np.random.default_rng(seed)
    users = rng.multinomial(users_a_day, [1 / len(rates)] * len(rates), days)
    conversions = rng.binomial(users, rates)
    for counts in zip(users.cumsum(axis=0), conversions.cumsum(axis=0), strict=True):
        yield compare(
            [Variant(1 / len(rates), *map(int, each)) for each in zip(*counts, strict=True)], lift
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rates", "a_day"), [([0.05] * 2, 2000), ([0.3] * 2, 300), ([0.02] * 4, 5000)]
)
def test_without_a_true_difference_few_runs_ever_name_a_winner(rates, a_day):
    runs = [list(daily_looks(seed, rates, a_day, 60, lift=0.1)) for seed in range(RUNS)]
    assert sum(any(look.winner is not None for look in run) for run in runs) <= 0.07 * RUNS
    assert sum(any(look.is_uneven for look in run) for run in runs) <= 0.02 * RUNS


@pytest.mark.slow
@pytest.mark.parametrize("base", [0.02, 0.1, 0.4])
def test_a_lift_of_a_fifth_is_found_at_the_size_that_was_predicted(base):
    found = 0
    for seed in range(RUNS):
        rates = [base, 1.2 * base]
        (early,) = daily_looks(seed, rates, round(300 / base), 1, lift=0.2)
        (final,) = daily_looks(RUNS + seed, rates, early.users_needed, 1, lift=0.2)
        found += final.winner == 1
    assert 0.8 * RUNS <= found < RUNS


def test_the_control_can_win_and_equal_variants_tie():
    assert compare([Variant(0.5, 5000, 1000), Variant(0.5, 5000, 700)], 0.1).winner == 0
    tied = compare([Variant(0.5, 10**6, 10**5)] * 2, 0.1)
    assert (tied.winner, tied.is_tie) == (None, True)


def test_an_uneven_split_is_judged_against_the_planned_shares():
    assert compare([Variant(0.5, 5400, 0), Variant(0.5, 4600, 0)], 0.1).is_uneven
    assert not compare([Variant(0.9, 9010, 0), Variant(0.1, 990, 0)], 0.1).is_uneven


def test_a_rates_interval_holds_it_and_narrows():
    none, few, many = rate(0, 0, 0.1), rate(10, 100, 0.1), rate(1000, 10_000, 0.1)
    assert (none.low, none.high) == (0, 1)
    assert few.low < many.low < 0.1 < many.high < few.high


def test_revenue_has_an_interval_only_once_it_can_be_trusted():
    rng, users = np.random.default_rng(0), 2000

    def revenue(buyers):
        amounts = rng.lognormal(3, 1, buyers)
        return mean(amounts.sum(), (amounts**2).sum(), users, buyers, 0.1)

    assert (revenue(29).low, revenue(29).high) == (None, None)
    true_mean = 30 / users * np.exp(3.5)
    # Each user buys by chance, so the number of buyers varies too.
    found = [revenue(buyers) for buyers in rng.binomial(users, 30 / users, 1000)]
    shown = [each for each in found if each.low is not None]
    assert np.mean([each.low < true_mean < each.high for each in shown]) >= 0.95
