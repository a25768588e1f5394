"""Nearest neighbours by the dot product of sparse rows, in time linear in the catalogue.

An inverted index lists the items under each term. In a large catalogue, the list of a common term
is cut to the items that weigh it most. The index then only proposes a shortlist, which is scored
exactly.
"""

from bisect import bisect_right

import numpy as np
from scipy.sparse import csr_array, vstack

from ppsr.clustering.matrices import entry_rows, row_sizes, strongest, with_values

# Index entries visited when every item is looked up: so many an item, or the total if that is more.
VISITS_PER_ITEM = 1_000
VISITS_IN_TOTAL = 50_000_000
SHORTEST_LIST = 32
BATCH = 256


class NeighbourSearch:
    def __init__(self, profiles: csr_array) -> None:
        self._profiles = profiles
        index = profiles.T.tocsr()
        items = int(np.count_nonzero(row_sizes(profiles)))
        self._index = strongest(index, _affordable_length(row_sizes(index), items))

    def nearest(self, queries: csr_array, n: int) -> csr_array:
        """A row for each query, holding its `n` best matches."""
        batches = [csr_array((0, self._profiles.shape[0]), dtype=np.float32)]
        for start in range(0, queries.shape[0], BATCH):
            batch = queries[start : start + BATCH]
            shortlist = strongest(batch @ self._index, 2 * n)
            batches.append(strongest(dot_products(batch, self._profiles, shortlist), n))
        return vstack(batches, format="csr")


def dot_products(left: csr_array, right: csr_array, pairs: csr_array) -> csr_array:
    """`left @ right.T`, at only the entries that `pairs` stores."""
    products = np.zeros(pairs.nnz, np.float32)
    rows, step = entry_rows(pairs), 32 * BATCH
    for start in range(0, pairs.nnz, step):
        part = slice(start, start + step)
        products[part] = left[rows[part]].multiply(right[pairs.indices[part]]).sum(axis=1)
    return with_values(pairs, products)


def _affordable_length(lengths: np.ndarray, items: int) -> int:
    """The longest that a term's list may be without exceeding the visits allowed."""
    lengths = lengths.astype(np.int64)
    allowed = max(VISITS_IN_TOTAL, VISITS_PER_ITEM * items)
    longest = bisect_right(
        range(1, items + 1), allowed, key=lambda cut: int(lengths @ np.minimum(lengths, cut))
    )
    return max(longest, SHORTEST_LIST)
