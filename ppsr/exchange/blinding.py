"""The recommender's secret choices in one exchange: a shuffle, and noise for every slot."""

import math
from dataclasses import dataclass
from fractions import Fraction
from random import Random

from ppsr.exchange.noise import draw_noise, noise_bound
from ppsr.exchange.terms import LARGEST_SLOT_VALUE, LARGEST_WEIGHT, WEIGHT_BUDGET, ExchangeError

DUMMY = -1


@dataclass(frozen=True)
class BlindingConfig:
    """How degrees are hidden from the provider.

    Attributes:
        epsilon: The differential privacy of one preference in one exchange. Less is more private.
        largest_preference: No preference in the epoch may be above this. It sets the noise's scale
            and the room that a degree needs.
        slots: How many values the provider sees, however few candidates there are.
    """

    epsilon: float = 1.5
    largest_preference: int = 1
    slots: int = 1024

    def __post_init__(self) -> None:
        if not 0 < self.epsilon < math.inf:
            raise ExchangeError("Epsilon must be positive and finite.")
        if self.largest_preference < 1 or self.slots < 1:
            raise ExchangeError("The largest preference and the slot count must be at least 1.")
        if WEIGHT_BUDGET * int(self.largest_preference) + 2 * self.offset > LARGEST_SLOT_VALUE:
            raise ExchangeError(
                "A degree and its noise would not fit a slot. "
                "Lower the largest preference or raise epsilon."
            )

    @property
    def noise_scale(self) -> Fraction:
        """The most that one preference can move a degree, divided by epsilon."""
        return LARGEST_WEIGHT * int(self.largest_preference) / Fraction(self.epsilon)

    @property
    def offset(self) -> int:
        """B, a public number added to every slot so that noise cannot make it negative."""
        return noise_bound(self.noise_scale)


@dataclass(frozen=True, repr=False)
class Blinding:
    """By position: the candidate's column (or `DUMMY`), and the noise added to its degree."""

    shuffle: list[int]
    noise: list[int]


def draw_blinding(candidates: int, config: BlindingConfig, source: Random) -> Blinding:
    """A uniform shuffle of the candidates among the slots, and Laplace noise for each slot."""
    if candidates > config.slots:
        raise ExchangeError(f"There are more candidates than the {config.slots} slots.")
    shuffle = [*range(candidates), *[DUMMY] * (config.slots - candidates)]
    source.shuffle(shuffle)
    return Blinding(shuffle, draw_noise(config.slots, config.noise_scale, source))
