from itertools import product
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csc_array
from scipy.stats import chisquare, ks_2samp, kstest

from ppsr.exchange.paillier import generate_key
from ppsr.exchange.provider_rows import sum_rows
from ppsr.exchange.provider_side import encrypt_weights
from ppsr.exchange.recommender_rows import decrypt_sums, encrypt_rows, unmask_degrees
from ppsr.exchange.recommender_side import sum_degrees
from ppsr.exchange.terms import LARGEST_WEIGHT, MASK_BITS, NEIGHBOURS, ExchangeError

LARGEST_PREFERENCE = 21


@pytest.fixture(scope="module")
def row_key():
    return generate_key()


def stored(row_key, preferences):
    rows = encrypt_rows(row_key, preferences)
    size = len(rows) // len(preferences)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def degrees_by_rows(key, row_key, weights, preferences):
    slots = preferences.shape[1]
    masked = sum_rows(key, row_key.public, stored(row_key, preferences), weights, slots)
    degrees = unmask_degrees(row_key, key.public, masked.sums, masked.masks, slots)
    return [key.decrypt(degree) for degree in degrees]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(data=st.data(), members=st.integers(1, 8), slots=st.sampled_from([1, 5, 38, 39]))
def test_both_methods_give_the_plain_sums(key, row_key, data, members, slots):
    weights = data.draw(arrays(np.int64, members, elements=st.integers(0, LARGEST_WEIGHT)))
    grades = st.integers(0, LARGEST_PREFERENCE)
    preferences = data.draw(arrays(np.int64, (members, slots), elements=grades))
    direct = sum_degrees(key.public, encrypt_weights(key, weights), csc_array(preferences))
    expected = (weights @ preferences).tolist()
    assert [key.decrypt(degree) for degree in direct] == expected
    assert degrees_by_rows(key, row_key, weights, preferences) == expected


def test_the_largest_sum_and_mask_do_not_spill_into_the_next_slot(key, row_key, monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 2**bits - 1)
    weights = np.full(NEIGHBOURS, LARGEST_WEIGHT)
    preferences = np.full((NEIGHBOURS, 38), LARGEST_PREFERENCE)
    assert degrees_by_rows(key, row_key, weights, preferences) == [63_000] * 38


def test_what_the_recommender_decrypts_is_spread_alike_whatever_the_weights(
    key, row_key, monkeypatch
):
    monkeypatch.setattr("secrets.randbits", Random(7).getrandbits)
    rows = stored(row_key, np.ones((1, 760), dtype=np.int64)) * NEIGHBOURS
    seen = []
    for weight in (0, 1, LARGEST_WEIGHT):
        masked = sum_rows(key, row_key.public, rows, np.full(NEIGHBOURS, weight), 760)
        values = np.array(decrypt_sums(row_key, masked.sums, 760))
        assert kstest(values / 2**MASK_BITS, "uniform").pvalue > 0.001
        # A degree would show in the low bits first.
        assert chisquare(np.bincount(values % 16)).pvalue > 0.001
        seen.append(values)
    for one, other in product(seen, repeat=2):
        assert ks_2samp(one % 4096, other % 4096).pvalue > 0.001


def test_the_masked_sums_are_re_randomised(key, row_key, monkeypatch):
    """The key holder can recover a ciphertext's randomness, and knows that of each row."""
    monkeypatch.setattr("secrets.randbits", lambda bits: 0)
    public, rows = row_key.public, stored(row_key, np.eye(2, dtype=np.int64))
    first, second = (public.decode_ciphertexts(row, 1)[0] for row in rows)
    bare = first**2 * second**3 % public.square
    sums = [
        public.decode_ciphertexts(sum_rows(key, public, rows, np.array([2, 3]), 2).sums, 1)[0]
        for _ in range(2)
    ]
    assert {row_key.decrypt(each) for each in sums} == {row_key.decrypt(bare)}
    # Modulo n, only the randomness is left.
    assert len({each % public.modulus for each in [bare, *sums]}) == 3


def test_a_default_row_is_the_same_size_whatever_it_holds(row_key):
    preferences = np.array([[0] * 1024, [1] * 1024])
    assert [len(row) for row in stored(row_key, preferences)] == [27 * 512] * 2


@pytest.mark.parametrize("grade", [-1, LARGEST_PREFERENCE + 1, 0.5])
def test_a_preference_that_would_not_fit_is_refused(row_key, grade):
    with pytest.raises(ExchangeError):
        encrypt_rows(row_key, np.array([[grade]]))
