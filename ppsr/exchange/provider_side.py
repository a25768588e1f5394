"""The provider's steps of the direct method. It holds the private key, and never sees an item."""

from collections.abc import Sequence

from ppsr.arrays import Integers
from ppsr.exchange.packing import ciphertexts_needed, unpack
from ppsr.exchange.paillier import PrivateKey
from ppsr.exchange.terms import LIST_LENGTH, ExchangeError
from ppsr.exchange.weights import check_weights


def encrypt_weights(key: PrivateKey, weights: Integers) -> bytes:
    """Step 2: one fresh ciphertext for each panel member, whether or not their weight is zero."""
    check_weights(weights)
    return key.public.encode_ciphertexts(key.encrypt_all(weights))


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
