"""The recommender's steps of the direct method. It never sees a weight."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from gmpy2 import mpz
from scipy.sparse import csc_array

from ppsr.arrays import Integers
from ppsr.exchange.blinding import DUMMY, Blinding, BlindingConfig, draw_blinding
from ppsr.exchange.packing import pack_ciphertexts, pack_plaintexts
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.products import multiply_all, split_all
from ppsr.exchange.terms import LARGEST_SLOT_VALUE, WEIGHT_BUDGET, ExchangeError, Method
from ppsr.exchange.weights import weights_by_rank

_ENCRYPTED_ZERO = mpz(1)


@dataclass(frozen=True)
class Blinded:
    """`ciphertexts` and `slots` go to the provider. `blinding` stays, to read its answer."""

    ciphertexts: bytes = field(repr=False)
    slots: int
    blinding: Blinding = field(repr=False)

    @property
    def shuffle(self) -> list[int]:
        """The candidate's column, or `DUMMY`, at each slot."""
        return self.blinding.shuffle


def sum_degrees(key: PublicKey, encrypted_weights: bytes, preferences: csc_array) -> list[mpz]:
    """Step 3, equation 17: each candidate's sum of weight × preference over the panel, encrypted.

    `preferences` is panel × candidates. The results show who likes what until they are blinded.
    """
    grades = preferences.data
    check_preferences(grades)
    ciphertexts = key.decode_ciphertexts(encrypted_weights, preferences.shape[0])
    weights = split_all(ciphertexts, key.modulus)
    degrees = []
    for start, end in pairwise(preferences.indptr):
        members = np.repeat(preferences.indices[start:end], grades[start:end]).tolist()
        degrees.append(multiply_all((weights[member] for member in members), key.modulus))
    return degrees


def check_preferences(grades: Integers) -> None:
    """Raises unless the preferences are whole, and small enough for a degree to fit its slot."""
    if not np.can_cast(grades.dtype, np.int64) or np.any(grades < 0):
        raise ExchangeError("Preferences must be non-negative integers.")
    if WEIGHT_BUDGET * int(grades.max(initial=0)) > LARGEST_SLOT_VALUE:
        raise ExchangeError("A preference is so large that a degree would not fit a slot.")


def blind(key: PublicKey, degrees: Sequence[mpz], config: BlindingConfig) -> Blinded:
    """Step 4: hide the degrees behind a fresh shuffle and fresh noise."""
    blinding = draw_blinding(len(degrees), config, secrets.SystemRandom())
    return apply_blinding(key, degrees, blinding, config)


def apply_blinding(
    key: PublicKey, degrees: Sequence[mpz], blinding: Blinding, config: BlindingConfig
) -> Blinded:
    """The arithmetic of step 4, apart from its draws so that an audit can know them."""
    shuffled = [
        _ENCRYPTED_ZERO if column == DUMMY else degrees[column] for column in blinding.shuffle
    ]
    offset = config.offset
    packed_degrees = pack_ciphertexts(key, shuffled)
    packed_noise = pack_plaintexts(key, [offset + noise for noise in blinding.noise])
    # The noise's own encryption re-randomises the sum. Without that, the provider could work out
    # which of its ciphertexts went into it.
    ciphertexts = [
        key.add(packed, key.encrypt(noise))
        for packed, noise in zip(packed_degrees, packed_noise, strict=True)
    ]
    return Blinded(key.encode_ciphertexts(ciphertexts), len(shuffled), blinding)


def unshuffle(shuffle: Sequence[int], positions: Sequence[int]) -> list[int]:
    """Step 6: the candidates' columns at the provider's positions, best first, without dummies."""
    check_positions(positions, len(shuffle))
    return [shuffle[position] for position in positions if shuffle[position] != DUMMY]


def check_positions(positions: Sequence[int], slots: int) -> None:
    """Raises unless the provider's ranking names different slots that exist."""
    if not all(0 <= position < slots for position in positions):
        raise ExchangeError("A ranked position is out of range.")
    if len(set(positions)) != len(positions):
        raise ExchangeError("A ranked position is repeated.")


# Slots fall by about this share of the largest possible degree for each e-fold of their place. The
# panel's popularity is no guide to that: a target's neighbours agree far more than the panel does,
# and assuming too gentle a fall would sort the list by its noise alone.
FALL = 0.08


def best_first(blinding: Blinding, largest_preference: int, positions: Sequence[int]) -> list[int]:
    """The ranked candidates, by the value that their place suggests, less their own noise."""
    check_positions(positions, len(blinding.shuffle))
    fall = FALL * int(weights_by_rank(Method.DIRECT).sum()) * largest_preference
    degree = {
        position: -fall * math.log(place) - blinding.noise[position]
        for place, position in enumerate(positions, 1)
    }
    return unshuffle(blinding.shuffle, sorted(positions, key=degree.__getitem__, reverse=True))
