"""Paillier keys, and the bytes that keys and ciphertexts travel as.

Ciphertexts are those of `phe` (g = n + 1) on whole numbers, kept as bare integers: `phe`'s own
number type would carry an exponent in the clear.
"""

import hashlib
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self, SupportsIndex

from gmpy2 import gcd, invert, mpz, powmod
from phe import PaillierPrivateKey, PaillierPublicKey

from ppsr.exchange.randomness import FactoredPrime, RandomFactors
from ppsr.exchange.terms import MAX_KEY_BITS, MIN_KEY_BITS, ExchangeError


@dataclass(frozen=True, repr=False)
class PublicKey:
    modulus: mpz

    def __post_init__(self) -> None:
        _check_key_size(self.bits)
        if self.modulus % 2 == 0:
            raise ExchangeError("A public key must be odd.")

    def __repr__(self) -> str:
        return f"<PublicKey of {self.bits} bits, {self.fingerprint[:16]}>"

    @classmethod
    def from_bytes(cls, modulus: bytes | memoryview) -> Self:
        """Read a big-endian modulus."""
        return cls(mpz.from_bytes(bytes(modulus), "big"))

    def to_bytes(self) -> bytes:
        """The modulus, big-endian."""
        return _join([self.modulus], _byte_length(self.modulus))

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the modulus, in hexadecimal."""
        return hashlib.sha256(self.to_bytes()).hexdigest()

    @property
    def bits(self) -> int:
        """The length of the modulus."""
        return int(self.modulus.bit_length())

    @property
    def ciphertext_size(self) -> int:
        """The bytes that one ciphertext takes."""
        return 2 * _byte_length(self.modulus)

    @cached_property
    def square(self) -> mpz:
        """n², the modulus of ciphertexts."""
        return self.modulus**2

    def encrypt(self, plaintext: SupportsIndex) -> mpz:
        """Encrypt with a fresh, full-size rⁿ. Adding this to a ciphertext re-randomises it."""
        return mpz(PaillierPublicKey(int(self.modulus)).raw_encrypt(operator.index(plaintext)))

    def add(self, left: mpz, right: mpz) -> mpz:
        """A ciphertext of the sum of two ciphertexts' plaintexts."""
        return left * right % self.square

    def add_plaintext(self, ciphertext: mpz, plaintext: int) -> mpz:
        """This adds no randomness."""
        return self.add(ciphertext, 1 + plaintext * self.modulus)

    def encode_ciphertexts(self, ciphertexts: Iterable[mpz]) -> bytes:
        """The ciphertexts one after another, each big-endian and of the same length."""
        return _join(ciphertexts, self.ciphertext_size)

    def split_ciphertexts(self, encoded: bytes, count: int) -> list[mpz]:
        """Read exactly `count` ciphertexts that `decode_ciphertexts` has accepted before."""
        if len(encoded) != count * self.ciphertext_size:
            raise ExchangeError(
                f"Expected {count} ciphertexts of {self.ciphertext_size} bytes, "
                f"but got {len(encoded)} bytes."
            )
        return _cut(encoded, self.ciphertext_size)

    def decode_ciphertexts(self, encoded: bytes, count: int) -> list[mpz]:
        """Read exactly `count` ciphertexts, refusing any number that no encryption could give."""
        ciphertexts = self.split_ciphertexts(encoded, count)
        product = mpz(1)
        for ciphertext in ciphertexts:
            product = product * ciphertext % self.modulus
        # A multiple of n would "decrypt" to the inverse of p + q, which gives the key away.
        if gcd(product, self.modulus) != 1 or max(ciphertexts, default=0) >= self.square:
            raise ExchangeError("A ciphertext is out of range for this key.")
        return ciphertexts


class PrivateKey:
    """A key pair. Keep the object: its first encryption builds tables that later ones reuse."""

    def __init__(self, p: FactoredPrime, q: FactoredPrime) -> None:
        self._primes = (p, q)
        self.public = PublicKey(p.value * q.value)
        self._phe_key = PaillierPrivateKey(
            PaillierPublicKey(int(self.public.modulus)), int(p.value), int(q.value)
        )

    def __repr__(self) -> str:
        return f"<PrivateKey for {self.public!r}>"

    @classmethod
    def from_bytes(cls, encoded: bytes) -> Self:
        """Read what `to_bytes` wrote, checking the primes again."""
        width, extra = divmod(len(encoded), 4)
        if extra or not MIN_KEY_BITS <= 16 * width <= MAX_KEY_BITS:
            raise ExchangeError("The private key has the wrong length.")
        numbers = _cut(encoded, width)
        p, q = FactoredPrime(*numbers[:2]), FactoredPrime(*numbers[2:])
        if p == q or not (p.is_sound() and q.is_sound()):
            raise ExchangeError("The private key is damaged.")
        return cls(p, q)

    def to_bytes(self) -> bytes:
        """The secret itself, not encrypted: each prime, followed by its large factor."""
        p, q = self._primes
        return _join([p.value, p.large_factor, q.value, q.large_factor], _byte_length(p.value))

    def encrypt_all(self, plaintexts: Iterable[SupportsIndex]) -> list[mpz]:
        """The same distribution as `PublicKey.encrypt` on each, many times faster."""
        modulus, square = self.public.modulus, self.public.square
        # Adding n leaves the result as it is, and makes a zero cost what a small weight does.
        bare = [1 + (operator.index(plaintext) + modulus) * modulus for plaintext in plaintexts]
        factors = self._random_factors.draw(len(bare))
        return [message * factor % square for message, factor in zip(bare, factors, strict=True)]

    def decrypt(self, ciphertext: mpz) -> int:
        """The plaintext, from 0 to n − 1."""
        return int(self._phe_key.raw_decrypt(int(ciphertext)))

    @property
    def primes(self) -> tuple[mpz, mpz]:
        """p and q."""
        return self._primes[0].value, self._primes[1].value

    @property
    def is_blum(self) -> bool:
        """Whether both primes are 3 modulo 4, as those of every new key are."""
        return all(prime % 4 == 3 for prime in self.primes)

    def randomness(self, ciphertext: mpz) -> mpz:
        """The r of a ciphertext (1 + mn)·rⁿ. Its residue modulo n is enough."""
        p, q = self.primes
        low, high = (powmod(ciphertext, invert(p * q, prime - 1), prime) for prime in (p, q))
        return low + (high - low) * invert(p, q) % q * p

    @cached_property
    def _random_factors(self) -> RandomFactors:
        return RandomFactors(*self._primes)


def generate_key(bits: int = MIN_KEY_BITS) -> PrivateKey:
    """A new key whose modulus has exactly `bits` bits."""
    _check_key_size(bits)
    if bits % 16:
        raise ExchangeError("A new key's size must be a multiple of 16 bits.")
    return PrivateKey(FactoredPrime.generate(bits // 2), FactoredPrime.generate(bits // 2))


def _check_key_size(bits: int) -> None:
    if not MIN_KEY_BITS <= bits <= MAX_KEY_BITS:
        raise ExchangeError(f"A key must have {MIN_KEY_BITS} to {MAX_KEY_BITS} bits, not {bits}.")


def _byte_length(number: mpz) -> int:
    return (int(number.bit_length()) + 7) // 8


def _join(numbers: Iterable[mpz], width: int) -> bytes:
    return b"".join(number.to_bytes(width, "big") for number in numbers)


def _cut(encoded: bytes, width: int) -> list[mpz]:
    return [
        mpz.from_bytes(encoded[start : start + width], "big")
        for start in range(0, len(encoded), width)
    ]
