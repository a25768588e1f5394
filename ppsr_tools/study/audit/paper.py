"""Algorithm 2 of the PPSR paper as written, without its encryption. It is the audit's baseline."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

# Similarities are encrypted as fixed-point numbers, whose sums are exact.
_UNIT = 2**36


@dataclass(frozen=True)
class PaperExchange:
    # What the provider encrypts, by member.
    similarities: np.ndarray
    # What it decrypts, by item: every degree, plus one mask.
    slots: np.ndarray
    # What the recommender gets back: every item, best first.
    ranking: np.ndarray


def play_paper(
    similarities: np.ndarray, preferences: csr_array, rng: np.random.Generator
) -> PaperExchange:
    fixed = np.rint(similarities / (similarities.max() or 1) * _UNIT).astype(np.int64)
    slots = fixed @ preferences + rng.integers(2**60)
    return PaperExchange(fixed, slots, np.argsort(-slots, kind="stable"))
