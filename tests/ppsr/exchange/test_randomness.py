import math
import random
import secrets
from collections import Counter

from gmpy2 import mpz
from scipy.stats import chisquare

from ppsr.exchange.primes import FactoredPrime
from ppsr.exchange.randomness import RandomFactors, SubgroupTable


def test_the_table_gives_the_powers_of_its_base():
    prime = FactoredPrime.generate(100)
    p = int(prime.value)
    table = SubgroupTable(prime)
    base = pow(prime.find_generator(), p, p * p)
    source = random.Random(0)

    for exponent in [0, 1, 255, 256, p - 2, *(source.randrange(p - 1) for _ in range(50))]:
        assert table.power(exponent) == pow(base, exponent, p * p)


def test_draws_have_exactly_the_distribution_of_paillier(monkeypatch):
    # A key small enough to list every value of r^n.
    p, q = 23, 29
    n = p * q
    possible = {pow(r, n, n * n) for r in range(n) if math.gcd(r, n) == 1}
    monkeypatch.setattr(secrets, "randbelow", random.Random(0).randrange)
    factors = RandomFactors(FactoredPrime(mpz(p), mpz(11)), FactoredPrime(mpz(q), mpz(7)))

    counts = Counter(int(factors.draw()) for _ in range(50 * len(possible)))

    assert set(counts) == possible
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_each_draw_takes_two_full_size_exponents(key, primes, monkeypatch):
    bounds = []
    monkeypatch.setattr(secrets, "randbelow", lambda bound: bounds.append(bound) or 1)

    key.encrypt(0)

    assert bounds == [prime - 1 for prime in primes]
