from fractions import Fraction
from random import Random

import numpy as np
import pytest
from scipy.stats import chisquare, dlaplace

from ppsr.exchange import noise
from ppsr.exchange.noise import draw_noise, noise_bound


@pytest.mark.parametrize("scale", [Fraction(15, 2), Fraction(1, 2), 15 / Fraction(0.7)])
def test_noise_is_discrete_laplace(scale):
    draws = np.array(draw_noise(100_000, scale, Random(0)))

    # A bin for each integer within four scales, and one for each tail.
    reach = int(4 * scale)
    edges = np.array([-np.inf, *np.arange(-reach - 0.5, reach + 1), np.inf])
    expected = len(draws) * np.diff(dlaplace(float(1 / scale)).cdf(np.floor(edges)))
    assert chisquare(np.histogram(draws, edges)[0], expected).pvalue > 0.001
    assert abs(np.corrcoef(draws[:-1], draws[1:])[0, 1]) < 0.015


def test_the_bound_is_forty_scales_rounded_up():
    assert noise_bound(Fraction(15, 2)) == 300
    assert noise_bound(Fraction(1, 3)) == 14


def test_noise_is_clamped_at_both_ends(monkeypatch):
    monkeypatch.setattr(noise, "CLAMP_SCALES", 1)

    assert set(draw_noise(1000, Fraction(3), Random(0))) == set(range(-3, 4))


def test_a_seed_repeats_the_noise():
    assert draw_noise(50, Fraction(5), Random(1)) == draw_noise(50, Fraction(5), Random(1))
