import pytest
from gmpy2 import is_prime, mpz

from ppsr.exchange.randomness import FactoredPrime


def test_a_prime_has_its_top_bits_set_and_a_large_known_factor():
    for _ in range(20):
        prime = FactoredPrime.generate(128)

        assert prime.value >> 126 == 0b11
        assert is_prime(prime.value)
        assert is_prime(prime.large_factor)
        assert (prime.value - 1) % prime.large_factor == 0
        assert prime.is_sound()


@pytest.mark.parametrize(
    ("value", "large_factor"), [(41, 5), (191, 19), (409, 17), (2161, 5), (3631, 11), (5881, 7)]
)
def test_the_generator_reaches_every_residue(value, large_factor):
    generator = FactoredPrime(mpz(value), mpz(large_factor)).find_generator()

    assert {pow(generator, exponent, value) for exponent in range(value)} == set(range(1, value))


def test_a_prime_does_not_print():
    prime = FactoredPrime.generate(128)

    assert str(prime.value) not in repr(prime)
