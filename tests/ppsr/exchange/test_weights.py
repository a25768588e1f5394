from functools import partial
from random import Random

import numpy as np
import pytest

from ppsr.exchange.terms import NEIGHBOURS, WEIGHT_BUDGET, Method
from ppsr.exchange.weights import weigh as weigh_for

weigh = partial(weigh_for, method=Method.DIRECT)
EVERYONE = np.ones(500, dtype=bool)
FALLING = np.linspace(1, 0.1, 500)


def test_weights_fall_with_rank():
    weights = weigh(FALLING, EVERYONE)
    assert weights[:20].tolist() == [15] * 20
    # 15 × (20 ÷ rank)^1.35 is 5.88 at rank 40, 1.71 at 100 and 0.67 at 200.
    assert weights[[40 - 1, 100 - 1, 200 - 1]].tolist() == [6, 2, 1]
    assert (np.diff(weights) <= 0).all()
    assert not weights[200:].any()


@pytest.mark.parametrize("similarities", [FALLING * 1e9, FALLING**50, np.zeros(500), np.ones(500)])
def test_every_target_spends_the_same_weights_within_the_budget(similarities):
    weights = weigh(similarities, EVERYONE)
    assert sorted(weights) == sorted(weigh(FALLING, EVERYONE))
    assert np.count_nonzero(weights) == NEIGHBOURS
    assert weights.sum() <= WEIGHT_BUDGET


def test_an_ineligible_member_gets_nothing_and_takes_no_place():
    eligible = np.arange(500) >= 10
    weights = weigh(FALLING, eligible)
    assert not weights[:10].any()
    assert weights[10:].tolist() == weigh(FALLING, EVERYONE)[:490].tolist()


def test_a_target_with_few_ties_is_filled_up_evenly_by_lot():
    similarities = np.zeros(500)
    similarities[[7, 300]] = 0.01
    source = Random(0)
    draws = np.array([weigh(similarities, EVERYONE, source) for _ in range(400)])
    assert (draws[:, [7, 300]] == 15).all()
    # 198 places for 498 strangers, give or take five standard errors of 0.025.
    chosen = (draws[:, similarities == 0] > 0).mean(axis=0)
    assert chosen == pytest.approx(198 / 498, abs=0.125)


def test_the_lots_are_fresh_by_default():
    assert weigh(np.zeros(500), EVERYONE).tolist() != weigh(np.zeros(500), EVERYONE).tolist()


def test_a_small_or_withdrawn_panel():
    assert weigh(np.zeros(3), np.array([True, False, True])).tolist() == [15, 0, 15]
    assert weigh(np.ones(2), np.zeros(2, dtype=bool)).tolist() == [0, 0]


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="one entry per panel member"):
        weigh(np.zeros(3), EVERYONE)


def test_the_curve_is_flatter_for_stored_rows():
    weights = weigh_for(FALLING, EVERYONE, method=Method.STORED_ROWS)
    # 15 × (40 ÷ rank)^1.35 is 14.04 at rank 42, 5.88 at 80 and 1.71 at 200.
    assert weights[[40 - 1, 42 - 1, 80 - 1, 200 - 1, 201 - 1]].tolist() == [15, 14, 6, 2, 0]
