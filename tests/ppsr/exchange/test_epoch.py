import numpy as np
import pytest
from scipy.sparse import csr_array

from ppsr.exchange.epoch import EpochConfig, choose_candidates
from ppsr.exchange.terms import ExchangeError

PREFERENCES = csr_array([[5, 1, 1, 0, 1], [0, 1, 1, 0, 1], [0, 0, 1, 0, 0]])


@pytest.mark.parametrize(
    ("candidates", "min_likes", "expected"),
    [(9, 1, [2, 1, 4, 0]), (9, 2, [2, 1, 4]), (2, 1, [2, 1]), (9, 4, [])],
)
def test_candidates_are_the_items_with_most_likers(candidates, min_likes, expected):
    assert choose_candidates(PREFERENCES, EpochConfig(candidates, min_likes)).tolist() == expected


def test_a_stored_zero_is_not_a_like():
    preferences = csr_array(([0, 1], ([0, 0], [0, 1])))

    assert choose_candidates(preferences, EpochConfig(min_likes=1)).tolist() == [1]


def test_counts_do_not_overflow_a_small_type():
    preferences = csr_array(np.ones((256, 1), dtype=np.int8))

    assert choose_candidates(preferences, EpochConfig()).tolist() == [0]


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0)])
def test_no_data_gives_no_candidates(shape):
    assert choose_candidates(csr_array(shape, dtype=np.int8), EpochConfig()).size == 0


@pytest.mark.parametrize("name", ["candidates", "min_likes"])
def test_counts_must_be_positive(name):
    with pytest.raises(ExchangeError):
        EpochConfig(**{name: 0})
