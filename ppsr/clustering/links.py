"""The neighbour table: a sparse, symmetric similarity between items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.clustering.matrices import entry_rows, keep_entries, put_rows


@dataclass(frozen=True, eq=False)
class Links:
    """Links made in training, under those of the items placed since.

    Copies share the large trained tables, so placing an item does not rewrite them.

    Attributes:
        trained: The similarities found in training.
        audience: The part of them that comes from a shared audience. It outlives an edit.
        placed: For each item, whether it was added or edited since, which voids its trained links.
        added: The links of those items.
    """

    trained: csr_array
    audience: csr_array
    placed: np.ndarray
    added: csr_array

    @classmethod
    def fitted(cls, chosen: csr_array, audience: csr_array) -> Self:
        """Link each item both ways to the neighbours in its row of `chosen`."""
        nothing = csr_array(chosen.shape, dtype=np.float32)
        return cls(both_ways(chosen), both_ways(audience), np.zeros(chosen.shape[0], bool), nothing)

    def weighted_sum(self, items: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The sum of those items' rows, each times its weight, as a dense array."""
        kept = ~self.placed[items]
        total = _sum_rows(self.trained, items[kept], weights[kept], len(self.placed))
        total[self.placed] = 0
        if self.added.nnz:
            total += _sum_rows(self.added, items, weights, len(self.placed))
        return total

    def between(self, item: int, others: np.ndarray) -> np.ndarray:
        """Those entries of one item's row, without a pass over the catalogue."""
        placed = self.placed[others] | self.placed[item]
        found = np.zeros(len(others))
        for table, wanted in ((self.trained, ~placed), (self.added, placed)):
            if wanted.any():
                row = slice(*table.indptr[item : item + 2])
                links = dict(
                    zip(table.indices[row].tolist(), table.data[row].tolist(), strict=True)
                )
                found[wanted] = [links.get(other, 0) for other in others[wanted].tolist()]
        return found

    def with_rows(self, items: np.ndarray, rows: csr_array, size: int) -> Self:
        """A copy, for `size` items, in which those items have just the links in `rows`."""
        moved = np.zeros(size, bool)
        moved[items] = True
        old = keep_entries(self.added, ~(moved[entry_rows(self.added)] | moved[self.added.indices]))
        old.resize((size, size))
        new = both_ways(put_rows(rows, items, (size, size)))
        placed = moved | np.pad(self.placed, (0, size - len(self.placed)))
        return replace(self, placed=placed, added=old + new)


def both_ways(links: csr_array) -> csr_array:
    return links.maximum(links.T)


def _sum_rows(table: csr_array, rows: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    part = table[rows]
    values = part.data * np.repeat(weights, np.diff(part.indptr))
    return np.bincount(part.indices, values, minlength=size).astype(float, copy=False)
