"""The one translation between primary keys and positions in arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ppsr.arrays import Mask, Positions, PrimaryKeys


@dataclass(frozen=True)
class Vocabulary:
    # Ascending. A primary key's position is its index here.
    pks: PrimaryKeys

    @classmethod
    def of(cls, pks: ArrayLike) -> "Vocabulary":
        """The vocabulary of these primary keys, which may repeat and come in any order."""
        return cls(np.unique(np.asarray(pks, dtype=np.int64)))

    def __len__(self) -> int:
        return len(self.pks)

    def positions(self, pks: ArrayLike) -> Positions:
        """Each primary key's position, or -1 for an unknown one."""
        wanted = np.asarray(pks, dtype=np.int64)
        if not len(self):
            return np.full(wanted.shape, -1)
        found = np.minimum(np.searchsorted(self.pks, wanted), len(self) - 1)
        return np.where(self.pks[found] == wanted, found, -1)

    def known_positions(self, pks: ArrayLike) -> Positions:
        """The positions of the known primary keys, in the order given."""
        positions = self.positions(pks)
        return positions[positions >= 0]

    def mask(self, pks: ArrayLike) -> Mask:
        """True at the position of each of these primary keys."""
        mask = np.zeros(len(self), dtype=bool)
        mask[self.known_positions(pks)] = True
        return mask

    def extended(self, pks: ArrayLike) -> "Vocabulary":
        """With those primary keys that lie past the last one, so that no position changes."""
        new = Vocabulary.of(pks).pks
        return Vocabulary(np.concatenate([self.pks, new[new > self.pks.max(initial=-1)]]))
