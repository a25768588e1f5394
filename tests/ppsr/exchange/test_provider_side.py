import numpy as np
import pytest

from ppsr.exchange.packing import pack_plaintexts
from ppsr.exchange.provider_side import encrypt_weights, rank
from ppsr.exchange.terms import ExchangeError


def encrypt_slots(key, values):
    return key.public.encode_ciphertexts(key.encrypt_all(pack_plaintexts(key.public, values)))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_numpy_weights_decrypt_with_plain_phe(key, phe_key, dtype):
    encrypted = encrypt_weights(key, np.array([0, 15, 7], dtype=dtype))

    ciphertexts = [int.from_bytes(encrypted[start : start + 512]) for start in (0, 512, 1024)]
    assert len(encrypted) == 3 * 512
    assert [phe_key.raw_decrypt(ciphertext) for ciphertext in ciphertexts] == [0, 15, 7]


def test_zero_weights_get_fresh_ciphertexts(key):
    zeros = np.zeros(20, dtype=int)

    encrypted = encrypt_weights(key, zeros) + encrypt_weights(key, zeros)

    assert len(set(key.public.decode_ciphertexts(encrypted, 40))) == 40


@pytest.mark.parametrize(
    "weights",
    [[16], [-1], [0.5], [np.nan], [[1]], [1] * 201],
    ids=["too large", "negative", "fraction", "nan", "matrix", "too many neighbours"],
)
def test_weights_outside_the_terms_are_refused(key, weights):
    with pytest.raises(ExchangeError):
        encrypt_weights(key, np.array(weights))


def test_rank_gives_the_top_twenty_positions_best_first(key):
    assert rank(key, encrypt_slots(key, range(130)), 130) == list(range(129, 109, -1))


def test_ties_go_to_the_earlier_position(key):
    assert rank(key, encrypt_slots(key, [5, 9, 5, 9]), 4, list_length=3) == [1, 3, 0]


def test_values_beyond_the_stated_slots_are_never_ranked(key):
    assert rank(key, encrypt_slots(key, [1, 2, 999]), 2) == [1, 0]


def test_any_plaintext_gets_a_full_ranking(key):
    n = int(key.public.modulus)

    for plaintext in [0, n - 1, n // 2, 2**2032]:
        positions = rank(key, key.public.encode_ciphertexts(key.encrypt_all([plaintext])), 100)

        assert len(set(positions)) == 20
        assert set(positions) <= set(range(100))


@pytest.mark.parametrize(("slots", "list_length"), [(0, 5), (-1, 5), (128, 5), (10**12, 5), (3, 0)])
def test_impossible_counts_are_refused(key, slots, list_length):
    with pytest.raises(ExchangeError):
        rank(key, encrypt_slots(key, [1, 2, 3]), slots, list_length)


def test_the_modulus_itself_is_never_decrypted(key):
    with pytest.raises(ExchangeError, match="out of range"):
        rank(key, key.public.encode_ciphertexts([key.public.modulus]), 127)
