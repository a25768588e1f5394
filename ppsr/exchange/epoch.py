"""Step 0: the candidates that the recommender freezes for an epoch."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ppsr.exchange.terms import ExchangeError


@dataclass(frozen=True)
class EpochConfig:
    """Which items an exchange may recommend.

    Attributes:
        candidates: The most items to take.
        min_likes: The fewest panel members who must like an item. The degree of an item that one
            member likes is that member's weight, which the provider could recognise.
    """

    candidates: int = 1024
    min_likes: int = 5

    def __post_init__(self) -> None:
        if self.candidates < 1 or self.min_likes < 1:
            raise ExchangeError("The candidate count and the fewest likes must be at least 1.")


def choose_candidates(preferences: csr_array, config: EpochConfig) -> np.ndarray:
    """Columns of `preferences` (panel × items), most liked first; ties go to the earlier one."""
    likes = (preferences > 0).sum(axis=0)
    most_liked = np.argsort(-likes, kind="stable")[: config.candidates]
    return most_liked[likes[most_liked] >= config.min_likes]
