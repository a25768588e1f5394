"""The provider's steps of the exchange. It holds the private key, and never sees an item."""

from collections.abc import Sequence

import numpy as np

from ppsr.arrays import Integers
from ppsr.exchange.packing import ciphertexts_needed, unpack
from ppsr.exchange.paillier import PrivateKey
from ppsr.exchange.terms import LARGEST_WEIGHT, LIST_LENGTH, NEIGHBOURS, ExchangeError


def encrypt_weights(key: PrivateKey, weights: Integers) -> bytes:
    """Step 2: one fresh ciphertext for each panel member, whether or not their weight is zero."""
    check_weights(weights)
    return key.public.encode_ciphertexts(key.encrypt_all(weights))


def check_weights(weights: Integers) -> None:
    """Raises unless the weights are such as `weigh` gives."""
    if weights.ndim != 1 or not np.issubdtype(weights.dtype, np.integer):
        raise ExchangeError("Weights must be a vector of integers.")
    # Together these limits keep the total within the budget, on which the slots' size rests.
    if np.any(weights < 0) or np.any(weights > LARGEST_WEIGHT):
        raise ExchangeError(f"Weights must be from 0 to {LARGEST_WEIGHT}.")
    if np.count_nonzero(weights) > NEIGHBOURS:
        raise ExchangeError(f"At most {NEIGHBOURS} panel members may have a weight.")


def rank(
    key: PrivateKey, ciphertexts: bytes, slots: int, list_length: int = LIST_LENGTH
) -> list[int]:
    """Step 5: the positions of the highest slots, best first, without their values.

    Every check comes before decryption, so a refusal says nothing about a plaintext. Ties go to
    the earlier position, which the recommender's shuffle has made a random choice.
    """
    if list_length < 1:
        raise ExchangeError("The list length must be at least 1.")
    return best_positions(decrypt_slots(key, ciphertexts, slots), list_length)


def best_positions(slots: Sequence[int], list_length: int) -> list[int]:
    """The positions of the highest values, best first, and the earlier first among equals."""
    return sorted(range(len(slots)), key=lambda position: -slots[position])[:list_length]


def decrypt_slots(key: PrivateKey, ciphertexts: bytes, slots: int) -> list[int]:
    """All that the provider sees of the recommender's data: noisy degrees in a secret order."""
    if slots < 1:
        raise ExchangeError("There must be at least one slot.")
    packed = key.public.decode_ciphertexts(ciphertexts, ciphertexts_needed(key.public, slots))
    return unpack(key.public, [key.decrypt(ciphertext) for ciphertext in packed], slots)
