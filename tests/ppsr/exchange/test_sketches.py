"""The encrypted sum of rows."""

import numpy as np
import pytest

from ppsr.exchange.sketches import pack, read_sketch, sum_rows
from ppsr.exchange.terms import ExchangeError

ROWS = np.random.default_rng(0).integers(-45, 46, (16, 32))


def encrypted(key, rows):
    return [key.public.encode_ciphertexts([each]) for each in key.encrypt_all(map(pack, rows))]


@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        (ROWS[:16], np.arange(16)),
        (np.tile([-256] + [0] * 31, (200, 1)), np.full(200, 15)),
        (np.tile([0] * 31 + [256], (200, 1)), np.full(200, 15)),
    ],
)
def test_a_sketch_is_the_weighted_sum_of_rows_plus_the_noise(key, rows, weights):
    noise = list(range(-16_000, 16_000, 1000))
    total = sum_rows(key.public, encrypted(key, rows), weights, noise)
    assert read_sketch(key, total, 1) == (weights @ rows + noise).tolist()


def test_equal_sums_are_different_ciphertexts(key):
    rows = encrypted(key, ROWS[:2])
    assert len({sum_rows(key.public, rows, np.array([1, 2]), [0] * 32) for _ in range(2)}) == 2


@pytest.mark.parametrize("plaintext", [0, pack([2**31 + 10**6] * 32), pack([2**31] * 32) + 2**1024])
def test_an_implausible_sketch_is_empty_and_no_error(key, plaintext):
    assert read_sketch(key, key.public.encode_ciphertexts([key.public.encrypt(plaintext)]), 1) == []


def test_a_number_that_is_no_ciphertext_is_never_decrypted(key):
    with pytest.raises(ExchangeError, match="out of range"):
        read_sketch(key, key.public.encode_ciphertexts([key.public.modulus]), 1)
