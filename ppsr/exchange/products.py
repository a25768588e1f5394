"""Long products modulo a square, at about half the cost of multiplying in the usual way.

A number coprime to m can be written modulo m² as low × (1 + high × m), with both parts below m.
Since m² vanishes, a product of such numbers is (the product of the lows) × (1 + m × the sum of the
highs). Each factor then costs a half-size multiplication and an addition. Splitting costs more than
that saves, so it pays only for numbers that are used many times.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, zip_longest

from gmpy2 import invert, mpz

Split = tuple[mpz, mpz]

_ONE: Split = (mpz(1), mpz(0))


def split_all(numbers: Sequence[mpz], root: mpz) -> list[Split]:
    """The (low, high) form modulo `root`² of numbers that are coprime to `root`."""
    digits = [divmod(number, root) for number in numbers]
    inverses = _invert_all([low for _, low in digits], root)
    return [
        (low, upper * inverse % root)
        for (upper, low), inverse in zip(digits, inverses, strict=True)
    ]


def multiply_all(factors: Iterable[Split], root: mpz) -> mpz:
    """The product of split numbers, as an ordinary number modulo `root`²."""
    square = root * root
    lows, highs = mpz(1), mpz(0)
    # Two lows make one full-size number, so taking them in pairs halves the reductions.
    remaining = iter(factors)
    for (low, high), (next_low, next_high) in zip_longest(remaining, remaining, fillvalue=_ONE):
        lows = lows * (low * next_low) % square
        highs += high + next_high
    return _join(lows, highs, root, square)


def multiply_columns(rows: Iterable[Iterable[Split]], columns: int, root: mpz) -> list[mpz]:
    """`multiply_all` down each column of a grid of factors, reading it row by row."""
    square = root * root
    lows, highs = [mpz(1)] * columns, [mpz(0)] * columns
    remaining = iter(rows)
    for row, next_row in zip_longest(remaining, remaining, fillvalue=[_ONE] * columns):
        for column, ((low, high), (next_low, next_high)) in enumerate(
            zip(row, next_row, strict=True)
        ):
            lows[column] = lows[column] * (low * next_low) % square
            highs[column] += high + next_high
    return [_join(low, high, root, square) for low, high in zip(lows, highs, strict=True)]


def _join(low: mpz, high: mpz, root: mpz, square: mpz) -> mpz:
    return (low + low * high % root * root) % square


def _invert_all(numbers: Sequence[mpz], modulus: mpz) -> list[mpz]:
    """Montgomery's trick: one inversion in all, and three multiplications a number."""
    prefixes = list(accumulate(numbers, lambda a, b: a * b % modulus, initial=mpz(1)))
    remaining = invert(prefixes.pop(), modulus)
    inverses = []
    for number, prefix in zip(reversed(numbers), reversed(prefixes), strict=True):
        inverses.append(remaining * prefix % modulus)
        remaining = remaining * number % modulus
    return inverses[::-1]
