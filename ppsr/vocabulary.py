"""The one translation between primary keys and positions in arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ppsr.arrays import Integers, Mask, Positions, PrimaryKeys

_NOWHERE = np.zeros(0, np.intp)
# A table of positions is made if it needs at most so many places for each key.
MOST_SPREAD = 8


@dataclass(frozen=True, eq=False)
class Vocabulary:
    # A primary key's position is its index here.
    pks: PrimaryKeys
    # What sorts them, unless they are ascending. A long write may commit after a later one.
    _order: Positions | None = None

    @classmethod
    def of(cls, pks: ArrayLike) -> "Vocabulary":
        """The vocabulary of these primary keys, which may repeat and come in any order."""
        return cls(np.unique(np.asarray(pks, dtype=np.int64)))

    @classmethod
    def in_order(cls, pks: PrimaryKeys) -> "Vocabulary":
        """The vocabulary in which each of these has the position that it has here."""
        is_ascending = (pks[1:] > pks[:-1]).all()
        return cls(pks, None if is_ascending else pks.argsort(kind="stable"))

    def __len__(self) -> int:
        return len(self.pks)

    def positions(self, pks: ArrayLike) -> Positions:
        """Each primary key's position, or -1 for an unknown one."""
        wanted = np.asarray(pks, dtype=np.int64)
        if not (len(self.pks) and wanted.size):
            return np.full(wanted.shape, -1)
        if self._table is not None:
            before_first, table = self._table
            return table.take(wanted - before_first, mode="clip").astype(np.intp)
        if self._order is None:
            found = self.pks[:-1].searchsorted(wanted)
        else:
            found = self._order.take(self.pks.searchsorted(wanted, sorter=self._order), mode="clip")
        return np.where(self.pks[found] == wanted, found, -1)

    @cached_property
    def _table(self) -> tuple[int, Integers] | None:
        """Where the keys lie close together, looking one up is far quicker than a search.

        It begins one before the first key and ends one after the last.
        """
        before_first = int(self.pks.min()) - 1
        size = int(self.pks.max()) - before_first + 2
        if size > MOST_SPREAD * len(self.pks):
            return None
        table = np.full(size, -1, np.int32)
        table[self.pks - before_first] = np.arange(len(self.pks))
        return before_first, table

    def known_positions(self, pks: ArrayLike) -> Positions:
        """The positions of the known primary keys, in the order given."""
        if not len(pks):  # type: ignore[arg-type]
            return _NOWHERE
        positions = self.positions(pks)
        return positions[positions >= 0]

    def mask(self, pks: ArrayLike) -> Mask:
        """True at the position of each of these primary keys."""
        mask = np.zeros(len(self), dtype=bool)
        mask[self.known_positions(pks)] = True
        return mask

    def extended(self, pks: PrimaryKeys) -> "Vocabulary":
        """With the unknown ones of these at the end, so that no position changes."""
        new = np.unique(pks[self.positions(pks) < 0])
        if not len(new):
            return self
        return Vocabulary.in_order(np.concatenate([self.pks, new]))
