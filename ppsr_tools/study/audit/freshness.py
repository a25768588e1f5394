"""Whether ciphertexts carry randomness of their own. Modulo n, a ciphertext is that alone."""

from collections.abc import Sequence

from gmpy2 import invert, mpz

from ppsr.exchange.paillier import PublicKey


def added_factors(key: PublicKey, bare: Sequence[mpz], sent: bytes) -> list[mpz]:
    """The randomness in each sent ciphertext, beyond that of the bare sum that it carries."""
    return [
        after * invert(before, key.modulus) % key.modulus
        for before, after in zip(bare, key.decode_ciphertexts(sent, len(bare)), strict=True)
    ]


def count_stale(factors: Sequence[mpz]) -> int:
    """A factor that is 1, or used twice, lets the key's holder test a guess at what was summed."""
    return len(factors) - len(set(factors) - {1})
