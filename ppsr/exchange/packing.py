"""Many small numbers in one plaintext, so that one decryption reads them all.

The first slot takes the lowest bits. A 2048-bit key holds 127 slots of 16 bits.
"""

from collections.abc import Sequence
from typing import TypeVar

from gmpy2 import mpz, powmod

from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.terms import SLOT_BITS, ExchangeError

T = TypeVar("T")


def slots_per_ciphertext(key: PublicKey, bits: int = SLOT_BITS) -> int:
    """How many values of so many bits one plaintext holds."""
    # The top bit stays clear, so a full plaintext is below the modulus.
    return (key.bits - 1) // bits


def ciphertexts_needed(key: PublicKey, slots: int, bits: int = SLOT_BITS) -> int:
    """How many plaintexts hold `slots` values of so many bits."""
    return -(-slots // slots_per_ciphertext(key, bits))


def pack_plaintexts(key: PublicKey, values: Sequence[int], bits: int = SLOT_BITS) -> list[int]:
    """Σ valueᵢ · 2^(i · bits) for each group of values that fills a plaintext."""
    if min(values, default=0) < 0 or int(max(values, default=0)) >> bits:
        raise ExchangeError("A value does not fit its slot.")
    return [
        sum(int(value) << (slot * bits) for slot, value in enumerate(group) if value)
        for group in _groups(key, values, bits)
    ]


def pack_ciphertexts(key: PublicKey, ciphertexts: Sequence[mpz]) -> list[mpz]:
    """`pack_plaintexts` under encryption, by Horner's rule."""
    packed = []
    for group in _groups(key, ciphertexts, SLOT_BITS):
        total = mpz(1)
        for ciphertext in reversed(group):
            total = key.add(powmod(total, 1 << SLOT_BITS, key.square), ciphertext)
        packed.append(total)
    return packed


def unpack(
    key: PublicKey, plaintexts: Sequence[int], slots: int, bits: int = SLOT_BITS
) -> list[int]:
    """The first `slots` values. Spare bits are ignored, so no plaintext can cause an error."""
    shifts, largest = range(0, slots_per_ciphertext(key, bits) * bits, bits), 2**bits - 1
    return [packed >> shift & largest for packed in plaintexts for shift in shifts][:slots]


def _groups(key: PublicKey, values: Sequence[T], bits: int) -> list[Sequence[T]]:
    size = slots_per_ciphertext(key, bits)
    return [values[start : start + size] for start in range(0, len(values), size)]
