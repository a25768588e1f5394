import random
import secrets

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from phe import PaillierPublicKey
from scipy.sparse import csc_array

from ppsr.exchange.blinding import DUMMY, Blinding, BlindingConfig, draw_blinding
from ppsr.exchange.paillier import generate_key
from ppsr.exchange.provider_side import decrypt_slots, encrypt_weights, rank
from ppsr.exchange.recommender_side import apply_blinding, blind, sum_degrees, unshuffle
from ppsr.exchange.terms import LARGEST_WEIGHT, NEIGHBOURS, ExchangeError


def encrypted_degrees(key, weights, preferences):
    return sum_degrees(key.public, encrypt_weights(key, np.array(weights)), csc_array(preferences))


def slots_seen_by_provider(key, weights, preferences, blinding, config):
    degrees = encrypted_degrees(key, weights, preferences)
    blinded = apply_blinding(key.public, degrees, blinding, config)
    return decrypt_slots(key, blinded.ciphertexts, blinded.slots)


@st.composite
def exchanges(draw):
    panel, candidates = draw(st.integers(0, 12)), draw(st.integers(0, 10))
    config = BlindingConfig(
        epsilon=draw(st.floats(2, 10)),
        largest_preference=draw(st.integers(1, 18)),
        slots=draw(st.sampled_from([max(candidates, 1), 20, 127, 128, 260])),
    )
    weights = draw(arrays(np.uint8, panel, elements=st.integers(0, LARGEST_WEIGHT)))
    grades = st.integers(0, config.largest_preference)
    preferences = draw(arrays(np.int8, (panel, candidates), elements=grades, fill=st.nothing()))
    preferences[:, draw(arrays(bool, candidates))] = 0
    return weights, preferences, config


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=80)
@given(exchange=exchanges(), seed=st.integers())
def test_decrypted_slots_equal_the_plain_sums_plus_the_noise(key, exchange, seed):
    weights, preferences, config = exchange
    blinding = draw_blinding(preferences.shape[1], config, random.Random(seed))

    seen = slots_seen_by_provider(key, weights, preferences, blinding, config)

    sums = weights.astype(int) @ preferences.astype(int)
    assert seen == [
        (0 if column == DUMMY else sums[column]) + noise + config.offset
        for column, noise in zip(blinding.shuffle, blinding.noise, strict=True)
    ]


@pytest.mark.parametrize(
    ("epsilon", "largest_preference", "largest"),
    [(2.0, 1, 3600), (2.0, 18, 64_800), (0.0191899, 1, 65_534)],
)
def test_the_largest_and_smallest_values_stay_in_their_slots(
    key, epsilon, largest_preference, largest
):
    config = BlindingConfig(epsilon, largest_preference, slots=128)
    preferences = np.tile([largest_preference, 0], (NEIGHBOURS, 1))
    # The pattern puts the largest value in the top slot of the first ciphertext.
    blinding = Blinding([0, 1] * 64, [config.offset, -config.offset] * 64)

    seen = slots_seen_by_provider(key, [LARGEST_WEIGHT] * NEIGHBOURS, preferences, blinding, config)

    assert seen == [largest, 0] * 64


@pytest.mark.parametrize("bits", [2048, 3072])
def test_an_exchange_finds_the_best_candidates(bits):
    key = generate_key(bits)
    # Degrees of 750, 3,000, 1,500 and 2,250: too far apart for even clamped noise to reorder.
    preferences = (np.arange(200)[:, None] < [50, 200, 100, 150]).astype(int)

    degrees = encrypted_degrees(key, [15] * 200, preferences)
    blinded = blind(key.public, degrees, BlindingConfig())
    positions = rank(key, blinded.ciphertexts, blinded.slots)

    assert key.public.bits == bits
    assert blinded.slots == len(blinded.shuffle) == 1024
    assert unshuffle(blinded.shuffle, positions) == [1, 3, 2, 0]


def test_blind_draws_its_shuffle_and_noise_from_secrets(key, monkeypatch):
    config = BlindingConfig(slots=30)
    expected = draw_blinding(0, config, random.Random(3))
    monkeypatch.setattr(secrets, "SystemRandom", lambda: random.Random(3))

    blinded = blind(key.public, [], config)

    seen = decrypt_slots(key, blinded.ciphertexts, 30)
    assert seen == [config.offset + noise for noise in expected.noise]


def test_every_exchange_has_its_own_shuffle_and_noise(key):
    degrees = [key.public.encrypt(0)] * 100

    first, second = (blind(key.public, degrees, BlindingConfig(slots=100)) for _ in range(2))

    assert first.shuffle != second.shuffle
    assert decrypt_slots(key, first.ciphertexts, 100) != decrypt_slots(key, second.ciphertexts, 100)


def test_every_ciphertext_is_re_randomised_at_full_size(key, primes):
    n = int(key.public.modulus)
    config = BlindingConfig(slots=254)
    blinding = Blinding([DUMMY] * 254, [0] * 254)

    # Dummies bring no randomness of their own, so the key holder recovers just the fresh r.
    encoded = b"".join(
        apply_blinding(key.public, [], blinding, config).ciphertexts for _ in range(2)
    )

    p, q = primes
    root = pow(n, -1, (p - 1) * (q - 1))
    recovered = {pow(int(packed), root, n) for packed in key.public.decode_ciphertexts(encoded, 4)}
    assert len(recovered) == 4
    assert all(r.bit_length() > 2000 for r in recovered)


def test_weights_encrypted_by_plain_phe_are_summed(key, phe_key):
    public = PaillierPublicKey(int(key.public.modulus))
    weights = key.public.encode_ciphertexts([public.raw_encrypt(3), public.raw_encrypt(5)])

    degrees = sum_degrees(key.public, weights, csc_array([[1, 0, 2], [1, 0, 4]]))

    assert [phe_key.raw_decrypt(int(degree)) for degree in degrees] == [8, 0, 26]


def test_the_shuffle_does_not_print(key):
    assert repr(blind(key.public, [], BlindingConfig(slots=3))) == "Blinded(slots=3)"


@pytest.mark.parametrize("preference", [-1, 0.5, 22])
def test_impossible_preferences_are_refused(key, preference):
    with pytest.raises(ExchangeError, match=r"[Pp]reference"):
        encrypted_degrees(key, [1], [[preference]])


def test_weights_for_another_panel_are_refused(key):
    with pytest.raises(ExchangeError, match="Expected 2 ciphertexts"):
        encrypted_degrees(key, [1, 2, 3], [[1], [1]])


def test_a_malformed_weight_is_refused_even_if_no_candidate_uses_it(key):
    weights = key.public.encode_ciphertexts([key.public.encrypt(1), 0])

    with pytest.raises(ExchangeError, match="out of range"):
        sum_degrees(key.public, weights, csc_array([[1], [0]]))


def test_more_candidates_than_slots_are_refused(key):
    with pytest.raises(ExchangeError, match="more candidates"):
        blind(key.public, [key.public.encrypt(0)] * 3, BlindingConfig(slots=2))


def test_unshuffle_keeps_the_order_and_drops_dummies():
    assert unshuffle([2, DUMMY, 0, 1], [3, 1, 0]) == [1, 2]


@pytest.mark.parametrize("positions", [[-1], [4], [0, 2, 0], [1, 1]])
def test_a_bad_ranking_is_refused(positions):
    with pytest.raises(ExchangeError):
        unshuffle([2, DUMMY, 0, 1], positions)
