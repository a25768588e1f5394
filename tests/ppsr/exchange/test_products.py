import math

from gmpy2 import mpz
from hypothesis import given, settings
from hypothesis import strategies as st

from ppsr.exchange.products import multiply_all, split_all

ROOT = mpz(1009 * 1013)
units = st.integers(1, int(ROOT) ** 2 - 1).filter(lambda number: math.gcd(number, ROOT) == 1)


@settings(derandomize=True, deadline=None)
@given(st.lists(units))
def test_the_product_of_split_numbers_is_the_ordinary_product(numbers):
    factors = split_all([mpz(number) for number in numbers], ROOT)

    assert multiply_all(factors, ROOT) == math.prod(numbers) % ROOT**2
