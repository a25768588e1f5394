"""Many small numbers in one plaintext, so that one decryption reads them all.

The first slot takes the lowest bits. A 2048-bit key holds 127 slots.
"""

from collections.abc import Sequence
from typing import TypeVar

from gmpy2 import mpz, powmod

from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.terms import LARGEST_SLOT_VALUE, SLOT_BITS, ExchangeError

T = TypeVar("T")


def slots_per_ciphertext(key: PublicKey) -> int:
    # The top bit stays clear, so a full plaintext is below the modulus.
    return (key.bits - 1) // SLOT_BITS


def ciphertexts_needed(key: PublicKey, slots: int) -> int:
    return -(-slots // slots_per_ciphertext(key))


def pack_plaintexts(key: PublicKey, values: Sequence[int]) -> list[int]:
    if not all(0 <= value <= LARGEST_SLOT_VALUE for value in values):
        raise ExchangeError("A value does not fit its slot.")
    return [
        sum(int(value) << (slot * SLOT_BITS) for slot, value in enumerate(group))
        for group in _groups(key, values)
    ]


def pack_ciphertexts(key: PublicKey, ciphertexts: Sequence[mpz]) -> list[mpz]:
    """`pack_plaintexts` under encryption, by Horner's rule."""
    packed = []
    for group in _groups(key, ciphertexts):
        total = mpz(1)
        for ciphertext in reversed(group):
            total = key.add(powmod(total, 1 << SLOT_BITS, key.square), ciphertext)
        packed.append(total)
    return packed


def unpack(key: PublicKey, plaintexts: Sequence[int], slots: int) -> list[int]:
    """The first `slots` values. Spare bits are ignored, so no plaintext can cause an error."""
    shifts = range(0, slots_per_ciphertext(key) * SLOT_BITS, SLOT_BITS)
    values = [packed >> shift & LARGEST_SLOT_VALUE for packed in plaintexts for shift in shifts]
    return values[:slots]


def _groups(key: PublicKey, values: Sequence[T]) -> list[Sequence[T]]:
    size = slots_per_ciphertext(key)
    return [values[start : start + size] for start in range(0, len(values), size)]
