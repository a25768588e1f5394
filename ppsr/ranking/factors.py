"""Collaborative filtering at request time: item factors, and a user folded in against them.

The model is that of "Collaborative Filtering for Implicit Feedback Datasets" (Hu, Koren and
Volinsky). No user's factors are kept: they are solved afresh from the history in each request.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ppsr.ranking.taste import Taste
from ppsr.vocabulary import Vocabulary

# A like is trusted this much more than the absence of feedback, which has a confidence of 1.
EXTRA_CONFIDENCE = 15.0
# A few likes say little, so their regularisation is raised by this over their number squared.
SHORT_HISTORY_CAUTION = 60.0


@dataclass(frozen=True, eq=False)
class Factors:
    # The positions of the items that have factors, and a row for each.
    items: Vocabulary
    vectors: np.ndarray
    regularisation: float

    @cached_property
    def _gram(self) -> np.ndarray:
        return (self.vectors.T @ self.vectors).astype(float)

    def predict(self, taste: Taste) -> np.ndarray:
        """A score for each of `items`. Those in the history get 0."""
        rows, strengths = self._history(taste)
        if not (strengths > 0).any():
            return np.zeros(len(self.items), np.float32)
        known, extra = self.vectors[rows], EXTRA_CONFIDENCE * np.abs(strengths)
        caution = 1 + SHORT_HISTORY_CAUTION / max(Taste(rows, strengths).length, 1) ** 2
        system = self._gram + (known.T * extra) @ known
        system.flat[:: len(system) + 1] += self.regularisation * caution
        user = np.linalg.solve(system, ((1 + extra) * (strengths > 0)) @ known)
        scores = self.vectors @ user.astype(np.float32)
        scores[rows] = 0
        return scores

    def closeness(self, item: int, others: np.ndarray) -> np.ndarray:
        """The dot product of an item's factors with each other's, or 0 where one has none."""
        rows = self.items.positions(np.append(others, item))
        vectors = self.vectors[rows] * (rows >= 0)[:, None]
        return vectors[:-1] @ vectors[-1]

    def _history(self, taste: Taste) -> tuple[np.ndarray, np.ndarray]:
        rows = self.items.positions(taste.items)
        return rows[rows >= 0], taste.strengths[rows >= 0]

    def to_arrays(self) -> dict[str, np.ndarray]:
        regularisation = np.array(self.regularisation)
        return {"items": self.items.ids, "vectors": self.vectors, "regularisation": regularisation}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(Vocabulary(arrays["items"]), arrays["vectors"], float(arrays["regularisation"]))


NO_FACTORS = Factors(Vocabulary.of([]), np.zeros((0, 0), np.float32), 1.0)
