import math
import random
import secrets
from collections import Counter

import pytest
from gmpy2 import mpz
from scipy.stats import chisquare

from ppsr.exchange.randomness import FactoredPrime, RandomFactors, SubgroupTable


@pytest.mark.parametrize("bits", [100, 128])
def test_the_table_gives_the_powers_of_its_base(bits):
    prime = FactoredPrime.generate(bits)
    p = int(prime.value)
    table = SubgroupTable(prime)
    base = pow(prime.find_generator(), p, p * p)
    source = random.Random(0)
    exponents = [0, 1, 255, 256, p - 2, *(source.randrange(p - 1) for _ in range(50))]

    assert table.powers(exponents) == [pow(base, exponent, p * p) for exponent in exponents]


def test_draws_have_exactly_the_distribution_of_paillier(monkeypatch):
    # A key small enough to list every value of r^n.
    p, q = 23, 29
    n = p * q
    possible = {pow(r, n, n * n) for r in range(n) if math.gcd(r, n) == 1}
    monkeypatch.setattr(secrets, "randbelow", random.Random(0).randrange)
    factors = RandomFactors(FactoredPrime(mpz(p), mpz(11)), FactoredPrime(mpz(q), mpz(7)))

    counts = Counter(map(int, factors.draw(50 * len(possible))))

    assert set(counts) == possible
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_each_draw_takes_two_full_size_exponents(key, primes, monkeypatch):
    bounds = []
    monkeypatch.setattr(secrets, "randbelow", lambda bound: bounds.append(bound) or 1)

    key.encrypt_all([0, 15])

    assert Counter(bounds) == {prime - 1: 2 for prime in primes}
