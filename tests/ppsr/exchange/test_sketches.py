"""Rows, their encrypted sums, and the way from a sketch to a list."""

from random import Random

import numpy as np
import pytest
from scipy.sparse import csr_array

from ppsr.exchange.decoder import LARGEST_LEVERAGE, Decoder
from ppsr.exchange.sketches import pack, read_sketch, sketch_in_the_clear, sum_rows
from ppsr.exchange.tastes import rotation, taste_vectors, whole_rows
from ppsr.exchange.terms import ExchangeError, Method
from ppsr.exchange.weights import weigh

MEMBERS, ITEMS, GENRES = 600, 120, 6
GENRE = np.arange(MEMBERS) % GENRES
VARIANCE = 3840.0**2


def invent_likes(seed=0):
    is_own = GENRE[:, None] == np.arange(ITEMS) % GENRES
    return csr_array(
        np.random.default_rng(seed).random(is_own.shape) < np.where(is_own, 0.5, 0.03), dtype=float
    )


LIKES = invent_likes()
ROWS = whole_rows(taste_vectors(LIKES))
UNLEARNT = Decoder.from_rows(np.arange(ITEMS), ROWS, LIKES)


def sketches_of(genres, rows=ROWS):
    """For people whose friends are of those genres."""
    source, everyone = Random(0), np.ones(MEMBERS, bool)
    circles = (
        weigh((genre == GENRE) * 1.0, everyone, source, method=Method.STORED_ROWS)
        for genre in genres
    )
    return np.array([sketch_in_the_clear(weights, rows, 1, source) for weights in circles])


def genres_listed(decoder, sketches):
    return [set(items[:10] % GENRES) for items in decoder.lists(sketches)]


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


@pytest.mark.parametrize(
    "likes", [LIKES, LIKES[:3], LIKES[:, :2], LIKES[:1], LIKES[:, :0], csr_array(np.ones((90, 90)))]
)
def test_no_row_is_too_long_whatever_the_panel(likes):
    rows = whole_rows(taste_vectors(likes))
    assert rows.shape == (likes.shape[0], 32)
    assert ((rows**2).sum(axis=1) <= 256**2).all()
    decoder = Decoder.from_rows(np.arange(likes.shape[1]), rows, likes)
    assert np.isfinite(decoder.scores(np.ones((1, 32)))).all()
    assert decoder.lists(np.ones((1, 32))).shape == (1, min(likes.shape[1], 100))


def test_most_rows_use_the_whole_length():
    assert np.mean(np.linalg.norm(ROWS, axis=1) > 250) >= 0.7


def test_rows_alone_decode_a_circles_taste():
    saved = Decoder.from_bytes(UNLEARNT.to_bytes())
    assert genres_listed(saved, sketches_of(range(GENRES))) == [{genre} for genre in range(GENRES)]


def test_examples_teach_what_the_rows_cannot():
    # Here everyone's friends are of the next genre.
    learnt = UNLEARNT.learn(sketches_of((GENRE + 1) % GENRES), LIKES, VARIANCE)
    assert genres_listed(learnt, sketches_of([1, 2])) == [{0}, {1}]


def test_an_examples_own_likes_do_not_flatter_its_list():
    sketches = sketches_of(GENRE[:120])
    coins = csr_array(np.random.default_rng(0).random((120, ITEMS)) < 0.5, dtype=float)
    learnt = UNLEARNT.learn(sketches, coins, VARIANCE / 100)

    def hits(**options):
        return np.take_along_axis(
            coins.toarray(), learnt.lists(sketches, **options)[:, :10], 1
        ).mean()

    assert hits(own_likes=coins) < 0.55 < hits()


def test_no_sketch_gives_one_example_more_than_the_largest_leverage():
    sketches = sketches_of(GENRE[:200])
    sketches[:, -1], sketches[0, -1] = 0, 700_000
    learnt = UNLEARNT.learn(sketches, LIKES[:200], 1.0)
    own = learnt.scores(sketches) - learnt.scores(sketches, csr_array(np.ones((200, ITEMS))))
    assert 0 < own[0, 0] <= own.max() < LARGEST_LEVERAGE * 1.001


def test_old_sketches_are_read_by_a_new_epoch_once_it_is_rotated():
    changed = LIKES.toarray()
    changed[::10] = invent_likes(seed=1).toarray()[::10]
    vectors = taste_vectors(csr_array(changed))[:, ::-1]
    rows = whole_rows(vectors @ rotation(vectors, ROWS))
    assert ((rows**2).sum(axis=1) <= 256**2).all()
    decoder = Decoder.from_rows(np.arange(ITEMS), rows, csr_array(changed))
    assert genres_listed(decoder, sketches_of(range(GENRES))) == [
        {genre} for genre in range(GENRES)
    ]


def test_there_is_no_rotation_onto_unrelated_or_too_few_rows():
    vectors = taste_vectors(LIKES)
    assert rotation(vectors, np.random.default_rng(0).permutation(ROWS)) is None
    assert rotation(vectors[:31], ROWS[:31]) is None
