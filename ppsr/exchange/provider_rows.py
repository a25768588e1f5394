"""The stored-rows method: steps 2 and 3 at a cost that does not depend on the panel's size.

Once an epoch, the recommender encrypts each member's preferences under its own key, and the
provider stores these rows. For a target, the provider sums its neighbours' rows and masks the sums.
The recommender decrypts them and takes the masks off under the provider's key. It then holds what
`sum_degrees` would have given it, and has seen nothing but the masked sums.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from gmpy2 import mpz

from ppsr.exchange.packing import ciphertexts_needed, pack_plaintexts
from ppsr.exchange.paillier import PrivateKey, PublicKey
from ppsr.exchange.provider_side import check_weights
from ppsr.exchange.terms import LARGEST_WEIGHT, MASK_BITS, ROW_SLOT_BITS


@dataclass(frozen=True)
class Masked:
    # Each degree plus its mask, packed, under the recommender's key.
    sums: bytes = field(repr=False)
    # Each mask's negative, under the provider's key.
    masks: bytes = field(repr=False)


def sum_rows(
    own_key: PrivateKey, row_key: PublicKey, rows: Sequence[bytes], weights: np.ndarray, slots: int
) -> Masked:
    """The provider: equation 17 on the rows of the members who have these weights."""
    check_weights(weights)
    width = ciphertexts_needed(row_key, slots, ROW_SLOT_BITS)
    by_weight = [[mpz(1)] * width for _ in range(LARGEST_WEIGHT + 1)]
    for row, weight in zip(rows, weights.tolist(), strict=True):
        ciphertexts = row_key.split_ciphertexts(row, width)
        by_weight[weight] = list(map(row_key.add, by_weight[weight], ciphertexts))

    masks = [secrets.randbits(MASK_BITS) for _ in range(slots)]
    # The masks' own encryption re-randomises the sums. Without that, the recommender could work
    # out which of its rows went into them.
    sums = [row_key.encrypt(packed) for packed in pack_plaintexts(row_key, masks, ROW_SLOT_BITS)]
    # Adding the rows of weight w or more, for each w, adds every row as often as its weight.
    heavier = [mpz(1)] * width
    for weight in range(LARGEST_WEIGHT, 0, -1):
        heavier = list(map(row_key.add, heavier, by_weight[weight]))
        sums = list(map(row_key.add, sums, heavier))
    negatives = own_key.encrypt_all(-mask for mask in masks)
    return Masked(row_key.encode_ciphertexts(sums), own_key.public.encode_ciphertexts(negatives))
