"""The statistics of experiments. `benchmarks/experiments.py` has the longer simulations."""

import numpy as np
import pytest

from ppsr.experiments import comparison
from ppsr.experiments.comparison import is_uneven, mean, rate
from ppsr.experiments.outcomes import METRIC, OUTCOME, PARTICIPANT, REVENUE
from ppsr.experiments.totals import Sums, add_up

RUNS = 200


def converted(users, conversions):
    return Sums(int(users), *[int(conversions)] * 3)


def compare(*variants, lift=0.1, shares=None):
    shares = shares or [1 / len(variants)] * len(variants)
    return comparison.compare([converted(*each) for each in variants], shares, lift, is_rate=True)


def daily_looks(seed, rates, users_a_day, days, lift, shares=None):
    rng, shares = np.random.default_rng(seed), shares or [1 / len(rates)] * len(rates)
    users = rng.multinomial(users_a_day, shares, days)
    conversions = rng.binomial(users, rates)
    for counts in zip(users.cumsum(axis=0), conversions.cumsum(axis=0), strict=True):
        yield compare(*zip(*counts, strict=True), lift=lift, shares=shares)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rates", "a_day", "shares"),
    [([0.05] * 2, 4000, None), ([0.02] * 2, 4000, [0.9, 0.1]), ([0.3, 0.4, 0.4], 900, None)],
)
def test_few_runs_ever_name_a_winner_that_is_no_better_than_a_rival(rates, a_day, shares):
    runs = (daily_looks(seed, rates, a_day, 30, 0.1, shares) for seed in range(RUNS))
    assert sum(any(look.winner is not None for look in run) for run in runs) <= 0.06 * RUNS


def test_an_interval_holds_the_truth_where_a_small_variant_converts_far_more():
    looks = [next(daily_looks(n, [0.02, 0.3], 4000, 1, 1, [0.95, 0.05])) for n in range(RUNS)]
    gains = [look.differences[1, 0] for look in looks]
    assert sum(gain.low < 0.28 < gain.high for gain in gains) >= 0.97 * RUNS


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
    assert compare((5000, 1000), (5000, 700)).winner == 0
    tied = compare(*[(10**6, 10**5)] * 2)
    assert (tied.winner, tied.tied) == (None, [0, 1])


def test_a_winner_must_beat_every_rival():
    close = compare((5000, 500), (5000, 1000), (5000, 990))
    assert close.differences[1, 0].low > 0
    assert (close.winner, close.tied) == (None, ())
    assert compare((10**6, 50_000), (10**6, 100_000), (10**6, 99_900)).tied == [1, 2]
    assert compare((5000, 500), (5000, 1000), (5000, 700)).winner == 1


def test_an_uneven_split_is_judged_against_the_planned_shares():
    assert is_uneven([Sums(5400), Sums(4600)], [0.5, 0.5])
    assert not is_uneven([Sums(9010), Sums(990)], [0.9, 0.1])


def test_a_rates_interval_holds_it_and_narrows():
    none, few, many = (rate(converted(users, users // 10), 0.1) for users in (0, 100, 10_000))
    assert (none.low, none.high) == (0, 1)
    assert few.low < many.low < 0.1 < many.high < few.high


def test_revenue_has_an_interval_only_once_it_can_be_trusted():
    rng, users = np.random.default_rng(0), 2000

    def revenue(buyers):
        amounts = rng.lognormal(3, 1, buyers)
        return mean(Sums(users, buyers, amounts.sum(), (amounts**2).sum()), 0.1)

    assert (revenue(29).low, revenue(29).high) == (None, None)
    true_mean = 30 / users * np.exp(3.5)
    # Each user buys by chance, so the number of buyers varies too.
    found = [revenue(buyers) for buyers in rng.binomial(users, 30 / users, 1000)]
    shown = [each for each in found if each.low is not None]
    assert np.mean([each.low < true_mean < each.high for each in shown]) >= 0.95


def gain(revenue, past=0):
    """Of the users at odd places over those at even ones."""
    users, done = np.zeros(len(revenue), PARTICIPANT), np.zeros(len(revenue), OUTCOME)
    users["variant"], users["before"][:, 0] = np.arange(len(users)) % 2, past
    done[METRIC] = done[REVENUE] = revenue
    sums = add_up(users, done, done, 2).compared[REVENUE]
    return comparison.compare(sums, [0.5, 0.5], 0.1, is_rate=False).differences[1, 0]


def test_one_huge_order_neither_decides_the_result_nor_hides_it():
    revenue = np.random.default_rng(0).exponential(10, 4000) * np.tile([1, 1.3], 2000)
    usual = gain(revenue)
    revenue[0] = 1e7
    assert 0 < gain(revenue).low == pytest.approx(usual.low, abs=0.1)


@pytest.mark.parametrize("price", [9.99, 10, 19.9])
def test_rounding_names_no_winner_where_everyone_spends_the_same(price):
    rng = np.random.default_rng(0)
    for users in range(400, 420):
        found = gain(np.full(users, price), past=rng.exponential(5, users))
        assert found.low < 0 < found.high


def test_a_users_past_narrows_the_interval_and_takes_out_an_unlucky_split():
    rng = np.random.default_rng(0)
    habit = rng.exponential(10, 4000) + np.tile([0, 3], 2000)
    revenue = habit + rng.exponential(2, 4000)
    plain, adjusted = gain(revenue), gain(revenue, past=habit)
    assert plain.low > 0
    assert adjusted.low < 0 < adjusted.high
    assert adjusted.high - adjusted.low < (plain.high - plain.low) / 3


@pytest.mark.parametrize("unit", [1e-200, 1e-160, 1e15])
def test_amounts_of_any_size_give_numbers(unit):
    found = gain(np.random.default_rng(0).exponential(unit, 400), past=unit)
    assert np.isfinite([found.low, found.high]).all()
