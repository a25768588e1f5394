import math
from collections import Counter
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from scipy.stats import chisquare

from ppsr.exchange.blinding import DUMMY, BlindingConfig, draw_blinding
from ppsr.exchange.terms import ExchangeError


def test_the_noise_scale_is_one_preferences_reach_over_epsilon():
    assert BlindingConfig().noise_scale == Fraction(10)
    assert BlindingConfig().offset == 400
    assert BlindingConfig(epsilon=0.5, largest_preference=5).noise_scale == 150


@pytest.mark.parametrize("epsilon", [0, -1.0, math.inf, math.nan])
def test_epsilon_must_be_positive_and_finite(epsilon):
    with pytest.raises(ExchangeError, match="Epsilon"):
        BlindingConfig(epsilon=epsilon)


@pytest.mark.parametrize(
    "settings",
    [{"largest_preference": 19}, {"largest_preference": np.int8(100)}, {"epsilon": 0.019}],
)
def test_a_sum_too_large_for_its_slot_is_refused_before_any_computing(settings):
    with pytest.raises(ExchangeError, match="would not fit"):
        BlindingConfig(**settings)


@pytest.mark.parametrize("name", ["largest_preference", "slots"])
def test_counts_must_be_positive(name):
    with pytest.raises(ExchangeError, match="at least 1"):
        BlindingConfig(**{name: 0})


def test_every_order_of_candidates_and_dummies_is_equally_likely():
    source, config = Random(0), BlindingConfig(slots=5)

    counts = Counter(tuple(draw_blinding(3, config, source).shuffle) for _ in range(12_000))

    assert all(sorted(shuffle) == [DUMMY, DUMMY, 0, 1, 2] for shuffle in counts)
    assert len(counts) == 5 * 4 * 3
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_dummies_get_noise_of_the_configured_scale():
    blinding = draw_blinding(0, BlindingConfig(slots=20_000), Random(0))

    assert np.mean(np.abs(blinding.noise)) == pytest.approx(10, rel=0.03)
