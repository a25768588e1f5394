"""Discrete Laplace and Gaussian noise, drawn exactly.

Floating-point samplers leave gaps in their range that give the noised value away, so these use
only integers. They follow Algorithms 1 to 3 of "The Discrete Gaussian for Differential Privacy"
(Canonne, Kamath and Steinke).
"""

import math
from fractions import Fraction
from random import Random

# A draw lies beyond this many scales with probability about e⁻⁴⁰.
CLAMP_SCALES = 40


def noise_bound(scale: Fraction) -> int:
    """B: every draw is clamped to between −B and B."""
    return math.ceil(CLAMP_SCALES * scale)


def draw_noise(count: int, scale: Fraction, source: Random) -> list[int]:
    """Independent integers x, with probability proportional to exp(−|x| ÷ `scale`), clamped.

    An exchange's `source` is `secrets.SystemRandom`. An evaluation in the clear may pass a seeded
    `random.Random`, and gets the same distribution.
    """
    bound = noise_bound(scale)
    return [max(-bound, min(bound, _draw_laplace(scale, source))) for _ in range(count)]


def draw_gaussian(count: int, deviation: Fraction, source: Random) -> list[int]:
    """Independent integers x, with probability proportional to exp(−x² ÷ 2σ²).

    A draw's running time shows its size, so a server draws before it is asked.
    """
    scale, variance = math.floor(deviation) + 1, deviation**2
    top, bottom = variance.numerator, variance.denominator
    draws: list[int] = []
    while len(draws) < count:
        # It is kept with probability exp(−(|x| − σ² ÷ scale)² ÷ 2σ²).
        x = _draw_laplace(Fraction(scale), source)
        denominator = 2 * top * bottom * scale**2
        whole, rest = divmod((abs(x) * bottom * scale - top) ** 2, denominator)
        if all(_flip_exp(1, 1, source) for _ in range(whole)) and _flip_exp(
            rest, denominator, source
        ):
            draws.append(x)
    return draws


def _draw_laplace(scale: Fraction, source: Random) -> int:
    while True:
        magnitude = _draw_geometric(scale.numerator, source) // scale.denominator
        if source.getrandbits(1):
            return magnitude
        # Zero has no sign, and must not get a second chance as −0.
        if magnitude:
            return -magnitude


def _draw_geometric(scale: int, source: Random) -> int:
    """An integer x ≥ 0, with probability proportional to exp(−x ÷ `scale`)."""
    remainder = source.randrange(scale)
    while not _flip_exp(remainder, scale, source):
        remainder = source.randrange(scale)
    quotient = 0
    while _flip_exp(1, 1, source):
        quotient += 1
    return quotient * scale + remainder


def _flip_exp(numerator: int, denominator: int, source: Random) -> bool:
    """True with probability exp(−`numerator` ÷ `denominator`), for a ratio of at most 1."""
    trials = 1
    while source.randrange(denominator * trials) < numerator:
        trials += 1
    return trials % 2 == 1
