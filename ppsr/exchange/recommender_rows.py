"""The recommender's half of the stored-rows method, which `provider_rows` describes."""

import numpy as np
from gmpy2 import mpz

from ppsr.exchange.packing import ciphertexts_needed, pack_plaintexts, unpack
from ppsr.exchange.paillier import PrivateKey, PublicKey
from ppsr.exchange.recommender_side import check_preferences
from ppsr.exchange.terms import ROW_SLOT_BITS


def encrypt_rows(own_key: PrivateKey, preferences: np.ndarray) -> bytes:
    """The rows of a members × slots array, one after another. All have the same length."""
    check_preferences(preferences)
    public = own_key.public
    plaintexts = [
        packed
        for row in preferences.tolist()
        for packed in pack_plaintexts(public, row, ROW_SLOT_BITS)
    ]
    return public.encode_ciphertexts(own_key.encrypt_all(plaintexts))


def decrypt_sums(own_key: PrivateKey, sums: bytes, slots: int) -> list[int]:
    """All that the recommender sees of the provider's data here: each degree plus its mask."""
    public = own_key.public
    packed = public.decode_ciphertexts(sums, ciphertexts_needed(public, slots, ROW_SLOT_BITS))
    return unpack(public, [own_key.decrypt(each) for each in packed], slots, ROW_SLOT_BITS)


def unmask_degrees(
    own_key: PrivateKey, provider_key: PublicKey, sums: bytes, masks: bytes, slots: int
) -> list[mpz]:
    """Each slot's degree under the provider's key. Like `sum_degrees`, it must be blinded next."""
    negatives = provider_key.decode_ciphertexts(masks, slots)
    return list(map(provider_key.add_plaintext, negatives, decrypt_sums(own_key, sums, slots)))
