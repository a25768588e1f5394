from fractions import Fraction
from random import Random

import numpy as np
import pytest
from scipy.stats import chisquare, dlaplace, norm

from ppsr.exchange import noise
from ppsr.exchange.noise import draw_gaussian, draw_noise, noise_bound
from ppsr.exchange.sketches import draw_sketch_noise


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


@pytest.mark.parametrize("deviation", [Fraction(3, 5), Fraction(5, 2)])
def test_gaussian_draws_have_the_exact_probabilities(deviation):
    draws, reach = np.array(draw_gaussian(20_000, deviation, Random(0))), int(3 * deviation)
    values = np.arange(-50, 51)
    masses = np.exp(-(values**2) / (2 * float(deviation) ** 2))
    expected = np.bincount(values.clip(-reach, reach) + reach, masses / masses.sum() * len(draws))
    assert chisquare(np.bincount(draws.clip(-reach, reach) + reach), expected).pvalue > 0.001


@pytest.mark.parametrize("mu", [1, 0.3])
def test_a_sketchs_noise_is_normal_and_independent_with_the_stated_deviation(mu):
    source = Random(0)
    draws = np.array([draw_sketch_noise(mu, source) for _ in range(500)]) * mu / (15 * 256)
    edges = norm.ppf(np.linspace(0, 1, 21))
    assert chisquare(np.histogram(draws, edges)[0]).pvalue > 0.001
    assert draws.std() == pytest.approx(1, abs=0.02)
    assert np.abs(np.corrcoef(draws.T) - np.eye(32)).max() < 0.2
