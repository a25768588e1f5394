"""The one translation between database ids and positions in arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Vocabulary:
    # Ascending. An id's position is its index here.
    ids: np.ndarray

    @classmethod
    def of(cls, ids: ArrayLike) -> "Vocabulary":
        return cls(np.unique(np.asarray(ids, dtype=np.int64)))

    def __len__(self) -> int:
        return len(self.ids)

    def positions(self, ids: ArrayLike) -> np.ndarray:
        """Each id's position, or -1 for an unknown one."""
        wanted = np.asarray(ids, dtype=np.int64)
        if not len(self):
            return np.full(wanted.shape, -1)
        found = np.minimum(np.searchsorted(self.ids, wanted), len(self) - 1)
        return np.where(self.ids[found] == wanted, found, -1)

    def known_positions(self, ids: ArrayLike) -> np.ndarray:
        positions = self.positions(ids)
        return positions[positions >= 0]

    def mask(self, ids: ArrayLike) -> np.ndarray:
        mask = np.zeros(len(self), dtype=bool)
        mask[self.known_positions(ids)] = True
        return mask

    def extended(self, ids: ArrayLike) -> "Vocabulary":
        """With those ids that lie past the last one, so that no position changes."""
        new = Vocabulary.of(ids).ids
        return Vocabulary(np.concatenate([self.ids, new[new > self.ids.max(initial=-1)]]))
