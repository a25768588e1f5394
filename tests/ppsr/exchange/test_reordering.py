from random import Random

import numpy as np
import pytest
from scipy.sparse import csc_array

from ppsr.exchange.blinding import DUMMY, Blinding, BlindingConfig
from ppsr.exchange.in_the_clear import exchange_in_the_clear
from ppsr.exchange.recommender_side import best_first
from ppsr.exchange.terms import ExchangeError, Method
from ppsr.exchange.weights import weigh


def test_a_place_that_noise_won_is_given_up():
    blinding = Blinding(shuffle=[1, DUMMY, 0, 2], noise=[80, 50, 0, -5])
    assert best_first(blinding, 1, [0, 1, 2, 3]) == [0, 1, 2]
    # With graded preferences the degrees lie further apart, and the same noise explains less.
    assert best_first(blinding, 5, [0, 1, 2, 3]) == [1, 0, 2]


@pytest.mark.parametrize("positions", [[2], [0, 0], [0, 1, 1]])
def test_a_bad_ranking_is_refused(positions):
    with pytest.raises(ExchangeError):
        best_first(Blinding([0, 1], [0, 0]), 1, positions)


def test_reordering_raises_the_true_degrees_at_the_top_of_noisy_lists():
    random, source = np.random.default_rng(0), Random(0)
    preferences = csc_array((random.random((1000, 300)) < 0.3 / np.arange(5, 305)).astype(int))
    gains = []
    for _ in range(30):
        weights = weigh(random.random(1000), np.ones(1000, bool), source, method=Method.DIRECT)
        played = exchange_in_the_clear(weights, preferences, BlindingConfig(slots=300), source)
        assert sorted(played.best) == sorted(played.columns)
        degrees = weights @ preferences
        gains.append(degrees[played.best[:10]].sum() / degrees[played.columns[:10]].sum())
    assert np.mean(gains) > 1.05


def test_reordering_keeps_the_favourites_of_a_niche_that_the_panel_hardly_shows():
    random, source = np.random.default_rng(0), Random(0)
    niches, places = np.arange(6000) % 30, np.arange(300) // 30 + 1
    chances = (niches[:, None] == np.arange(300) % 30) * 0.6 / places**0.7
    preferences = csc_array((random.random(chances.shape) < chances).astype(int))
    gains = []
    for niche in range(30):
        weights = weigh(
            (niches == niche).astype(float), np.ones(6000, bool), source, method=Method.DIRECT
        )
        played = exchange_in_the_clear(weights, preferences, BlindingConfig(slots=300), source)
        degrees = weights @ preferences
        gains.append(degrees[played.best[:3]].sum() / np.sort(degrees)[-3:].sum())
    assert np.mean(gains) > 0.97
