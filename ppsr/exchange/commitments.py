"""The provider's bases for commitments to integers, and its proof that they hide.

A commitment is g₀^x₀ ⋯ g₃₆^x₃₆ · h^ρ mod N̂. It binds a recommender that cannot factor N̂. It hides
if every g is a power of h, which the provider proves by Π-prm of Canetti, Gennaro, Goldfeder,
Makriyannis and Peled, "UC Non-Interactive, Proactive, Threshold ECDSA with Identifiable Aborts".
That proof is for one base. Here each round has a challenge bit for every base, so a base that is
no power of h still survives a round at most half of the time.
"""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from typing import Self

import numpy as np
from gmpy2 import is_prime, mpz, next_prime, powmod

from ppsr.exchange.proofs import SECURITY, are_units, challenge, join, require, split, width_for
from ppsr.exchange.terms import MAX_KEY_BITS, MIN_KEY_BITS, SKETCH_LENGTH

# g₀, a base for each entry of a row, and four for the squares that fill up its length.
BASES = 1 + SKETCH_LENGTH + 4
_SIEVE = 2**18


@dataclass(frozen=True, repr=False)
class Bases:
    """N̂, h and g₀…g₃₆. Commit only to bases that `verify_bases` has returned."""

    modulus: mpz
    h: mpz
    g: tuple[mpz, ...]

    @classmethod
    def from_bytes(cls, published: bytes) -> Self:
        """The bases at the head of what `generate_bases` gave, without checking their proof."""
        modulus, h, *g = _numbers(published)[: 2 + BASES]
        return cls(modulus, h, tuple(g))

    @cached_property
    def encoded(self) -> bytes:
        """N̂ and every base, for a challenge to cover."""
        return join([self.modulus, self.h, *self.g], width_for(self.bits))

    @property
    def bits(self) -> int:
        """The length of N̂."""
        return int(self.modulus.bit_length())

    def commit(self, exponents: Sequence[int], blinder: int) -> mpz:
        """g₀^x₀ · g₁^x₁ ⋯ h^ρ mod N̂, for as many exponents as are given, of either sign."""
        pairs = [(self.h, blinder), *zip(self.g, exponents, strict=False)]
        return product((powmod(base, x, self.modulus) for base, x in pairs), self.modulus)


def generate_bases(bits: int = MIN_KEY_BITS) -> bytes:
    """New bases with their proof. The primes and the logarithms are needed no more, and dropped."""
    p, q = _safe_prime(bits // 2), _safe_prime(bits // 2)
    modulus, order = p * q, int((p - 1) * (q - 1))
    h = powmod(secrets.randbelow(int(modulus)), 2, modulus)
    logarithms = [secrets.randbelow(order) for _ in range(BASES)]
    bases = Bases(modulus, h, tuple(powmod(h, each, modulus) for each in logarithms))
    return prove_bases(bases, logarithms, order)


def prove_bases(bases: Bases, logarithms: Sequence[int], order: int) -> bytes:
    """Π-prm: the bases, then A = hᵃ and z = a + Σ eⱼλⱼ mod φ(N̂) for every round."""
    masks = [secrets.randbelow(order) for _ in range(SECURITY)]
    firsts = [powmod(bases.h, mask, bases.modulus) for mask in masks]
    answers = [
        (mask + sum(compress(logarithms, bits))) % order
        for mask, bits in zip(masks, _challenges(bases, firsts), strict=True)
    ]
    return bases.encoded + join([*firsts, *answers], width_for(bases.bits))


@lru_cache(maxsize=4)
def verify_bases(published: bytes) -> Bases:
    """The recommender: the bases, if commitments to them hide what they hold."""
    bases, proof = Bases.from_bytes(published), _numbers(published)[2 + BASES :]
    modulus, firsts, answers = bases.modulus, proof[:SECURITY], proof[SECURITY:]
    is_sound = MIN_KEY_BITS <= bases.bits <= MAX_KEY_BITS and modulus % 2 == 1
    require("B1", is_sound, f"N̂ must be odd, and have {MIN_KEY_BITS} to {MAX_KEY_BITS} bits")
    require("B2", are_units([bases.h, *bases.g], modulus), "a base is not a unit")
    for first, answer, bits in zip(firsts, answers, _challenges(bases, firsts), strict=True):
        expected = product([first, *compress(bases.g, bits)], modulus)
        require("B3", powmod(bases.h, answer, modulus) == expected, "a base is no power of h")
    return bases


def product(factors: Iterable[mpz], modulus: mpz) -> mpz:
    """The product of the factors, modulo the modulus."""
    total = mpz(1)
    for factor in factors:
        total = total * factor % modulus
    return total


def _numbers(published: bytes) -> list[mpz]:
    count = 2 + BASES + 2 * SECURITY
    return split(published, len(published) // count or 1, count)


def _challenges(bases: Bases, firsts: Sequence[mpz]) -> list[list[bool]]:
    """For each round, a bit for each base."""
    bits = challenge(SECURITY * BASES, "bases", bases.encoded, *firsts)
    return [[bits.bit_test(i * BASES + j) for j in range(BASES)] for i in range(SECURITY)]


def _safe_prime(bits: int) -> mpz:
    """A prime 2q + 1 with q prime, and with its top two bits set."""
    while True:
        start = mpz(0b11 << (bits - 3) | secrets.randbits(bits - 3) | 1)
        # Of the candidates q = start + 2i, strike out those where q or 2q + 1 has a small factor.
        survives, small = np.ones(_SIEVE, bool), 2
        while (small := int(next_prime(small))) < _SIEVE:
            for residue in (0, small // 2):
                survives[int((residue - start) * (small // 2 + 1) % small) :: small] = False
        for step in np.flatnonzero(survives).tolist():
            q = start + 2 * step
            if is_prime(q) and is_prime(2 * q + 1) and q.bit_length() == bits - 1:
                return 2 * q + 1
