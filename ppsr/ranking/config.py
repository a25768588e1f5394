"""The settings of a training. They stand apart so that reading them loads no numeric library."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingConfig:
    """What an operator may set.

    Attributes:
        seed: The same seed, data and stored social lists give the same model.
        exchanges: The most panel members whose sketches or social lists are asked for.
    """

    seed: int = 0
    exchanges: int = 2000

    def __post_init__(self) -> None:
        if not (0 <= self.seed < 2**32 and self.exchanges >= 0):
            raise ValueError("the seed must be from 0 to 2³² − 1, and exchanges 0 or more")
