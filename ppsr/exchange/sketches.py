"""The sketch exchange: equation 17 of the PPSR paper, summed over short taste vectors.

The provider holds each panel member's row under the recommender's key. For a target it adds up its
neighbours' rows by weight, and adds noise of its own. The recommender decrypts the result, which is
the target's *sketch*. The provider decrypts nothing.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from random import Random

import numpy as np
from gmpy2 import mpz

from ppsr.arrays import Integers
from ppsr.exchange.noise import draw_gaussian
from ppsr.exchange.paillier import PrivateKey, PublicKey
from ppsr.exchange.terms import LARGEST_WEIGHT, ROW_NORM, SKETCH_LENGTH, WEIGHT_BUDGET
from ppsr.exchange.weights import check_weights

_SLOT_BITS = 32
# Added to every slot, so that no negative sum borrows from the next.
_OFFSET = 2 ** (_SLOT_BITS - 1)
# Honest noise is longer than √32 + 10 standard deviations less than once in e⁵⁰ times.
_LONGEST_NOISE = math.sqrt(SKETCH_LENGTH) + 10


def noise_deviation(mu: float) -> Fraction:
    """σ: the most that one neighbour can add to a sketch, divided by μ."""
    return LARGEST_WEIGHT * ROW_NORM / Fraction(mu)


def draw_sketch_noise(mu: float, source: Random) -> list[int]:
    """The noise of one sketch: an independent discrete Gaussian for each slot."""
    return draw_gaussian(SKETCH_LENGTH, noise_deviation(mu), source)


def pack(entries: Sequence[int]) -> int:
    """Σ xᵢ · 2^(32i) over the first 32 entries, which may be negative."""
    return sum(int(x) << _SLOT_BITS * i for i, x in enumerate(entries[:SKETCH_LENGTH]))


def sum_rows(
    key: PublicKey, rows: Sequence[bytes], weights: Integers, noise: Sequence[int]
) -> bytes:
    """The provider: Σ weight × row + noise, as one ciphertext. `rows` have been verified."""
    check_weights(weights)
    by_weight = [mpz(1)] * (LARGEST_WEIGHT + 1)
    for row, weight in zip(rows, weights.tolist(), strict=True):
        by_weight[weight] = key.add(by_weight[weight], mpz.from_bytes(row, "big"))
    # The noise's own encryption re-randomises the sum. Without that, the recommender could work
    # out which of its rows went into it.
    total, heavier = key.encrypt(pack([_OFFSET + each for each in noise])), mpz(1)
    # Adding the rows of weight w or more, for each w, adds every row as often as its weight.
    for weight in range(LARGEST_WEIGHT, 0, -1):
        heavier = key.add(heavier, by_weight[weight])
        total = key.add(total, heavier)
    return key.encode_ciphertexts([total])


def read_sketch(key: PrivateKey, ciphertext: bytes, mu: float) -> list[int]:
    """The recommender: the 32 sums, or none if no honest provider could have sent them.

    Nothing is raised after the decryption, since an error could tell the provider about it.
    """
    plaintext = key.decrypt(key.public.decode_ciphertexts(ciphertext, 1)[0])
    slots = range(0, SKETCH_LENGTH * _SLOT_BITS, _SLOT_BITS)
    sums = [(plaintext >> shift) % 2**_SLOT_BITS - _OFFSET for shift in slots]
    longest = WEIGHT_BUDGET * ROW_NORM + _LONGEST_NOISE * noise_deviation(mu)
    return [] if plaintext >> slots.stop or math.hypot(*sums) > longest else sums


def sketch_in_the_clear(weights: Integers, rows: Integers, mu: float, source: Random) -> Integers:
    """What `read_sketch` would give, without encryption, for a study that holds both sides."""
    members = np.flatnonzero(weights)
    return np.asarray(weights[members] @ rows[members] + draw_sketch_noise(mu, source))
