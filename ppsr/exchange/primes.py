"""Primes p for which the factors of p − 1 are known, so that a generator can be verified."""

import secrets
from dataclasses import dataclass
from itertools import count
from typing import Self

from gmpy2 import is_prime, mpz, powmod

# p − 1 is one large prime times a cofactor small enough to factor by trial division. The large
# factor also puts the key out of reach of Pollard's p − 1 method.
_COFACTOR_BITS = 32


@dataclass(frozen=True, repr=False)
class FactoredPrime:
    """A prime `value`, with the one large prime that divides `value` − 1."""

    value: mpz
    large_factor: mpz

    @classmethod
    def generate(cls, bits: int) -> Self:
        """Draw a prime with its top two bits set, so that two of them make 2 × `bits` bits."""
        large_factor = mpz(0)
        while not is_prime(large_factor):
            large_factor = _draw_with_top_bits_set(bits - _COFACTOR_BITS) | 1
        step = 2 * large_factor
        while True:
            start = _draw_with_top_bits_set(bits)
            value = start - start % step + 1
            if value >> (bits - 2) == 0b11 and is_prime(value):
                return cls(value, large_factor)

    def is_sound(self) -> bool:
        """Whether both numbers are prime and related as `generate` relates them."""
        return (
            self.value.bit_length() - self.large_factor.bit_length() == _COFACTOR_BITS
            and is_prime(self.large_factor)
            and is_prime(self.value)
            and (self.value - 1) % self.large_factor == 0
        )

    def find_generator(self) -> int:
        """The smallest number whose powers are all the non-zero residues."""
        order = self.value - 1
        factors = {self.large_factor, *_prime_factors(int(order // self.large_factor))}
        return next(
            base
            for base in count(2)
            if all(powmod(base, order // factor, self.value) != 1 for factor in factors)
        )


def _draw_with_top_bits_set(bits: int) -> mpz:
    return mpz(0b11 << (bits - 2) | secrets.randbits(bits - 2))


def _prime_factors(number: int) -> set[int]:
    factors = set()
    divisor = 2
    while divisor * divisor <= number:
        if number % divisor:
            divisor += 1
        else:
            factors.add(divisor)
            number //= divisor
    return factors | {number}
