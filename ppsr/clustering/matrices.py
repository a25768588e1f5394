"""Row-wise operations on sparse matrices, and a search for each row's nearest."""

from bisect import bisect_right

import numpy as np
from scipy.sparse import csr_array, vstack

from ppsr.arrays import Floats, Integers, Mask, Positions


def row_sizes(matrix: csr_array) -> Integers:
    """The number of stored entries in each row."""
    return np.asarray(np.diff(matrix.indptr))


def entry_rows(matrix: csr_array) -> Integers:
    """The row of each stored entry, as `matrix.indices` is its column."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), row_sizes(matrix))


def with_values(matrix: csr_array, values: Floats) -> csr_array:
    """The same pattern of entries holding other values."""
    # Copied, because scipy may sort either matrix's indices in place.
    parts = (values, matrix.indices, matrix.indptr)
    return csr_array(parts, shape=matrix.shape, dtype=np.float32, copy=True)


def scale_rows(matrix: csr_array, factors: Floats) -> csr_array:
    """Each row times its factor."""
    return with_values(matrix, matrix.data * np.repeat(factors, row_sizes(matrix)))


def unit_rows(matrix: csr_array) -> csr_array:
    """Rows scaled to length 1. Empty rows stay empty."""
    lengths = np.sqrt(with_values(matrix, matrix.data**2).sum(axis=1))
    return scale_rows(matrix, 1 / np.where(lengths > 0, lengths, 1))


def keep_entries(matrix: csr_array, keep: Mask) -> csr_array:
    """Only the stored entries for which `keep` is true."""
    kept = np.flatnonzero(keep)
    starts = np.searchsorted(kept, matrix.indptr).astype(matrix.indptr.dtype)
    return csr_array((matrix.data[kept], matrix.indices[kept], starts), shape=matrix.shape)


def without_own(rows: csr_array, positions: Integers) -> csr_array:
    """Each row without the entry in the column of its own position."""
    return keep_entries(rows, rows.indices != positions[entry_rows(rows)])


def take_rows(matrix: csr_array, positions: Positions) -> csr_array:
    """Those rows, with an empty one for each position past the end."""
    known = np.flatnonzero(positions < matrix.shape[0])
    return put_rows(matrix[positions[known]], known, (len(positions), matrix.shape[1]))


def put_rows(rows: csr_array, positions: Positions, shape: tuple[int, int]) -> csr_array:
    """A matrix that is empty but for these rows, at those positions."""
    return csr_array((rows.data, (positions[entry_rows(rows)], rows.indices)), shape=shape)


def strongest(matrix: csr_array, n: int) -> csr_array:
    """Only the `n` largest entries of each row."""
    sizes = row_sizes(matrix)
    keep = np.repeat(sizes <= n, sizes)
    for row in np.flatnonzero(sizes > n):
        start, end = matrix.indptr[row : row + 2]
        keep[start + np.argpartition(matrix.data[start:end], -n)[-n:]] = True
    return keep_entries(matrix, keep)


# Index entries visited when every item is looked up: so many an item, or the total if that is more.
VISITS_PER_ITEM = 1_000
VISITS_IN_TOTAL = 50_000_000
SHORTEST_LIST = 32
BATCH = 256


class NeighbourSearch:
    """Nearest neighbours by the dot product of sparse rows, in time linear in the catalogue.

    An inverted index lists the items under each term. In a large catalogue, the list of a common
    term is cut to the items that weigh it most. The index then only proposes a shortlist, which is
    scored exactly.
    """

    def __init__(self, profiles: csr_array) -> None:
        self._profiles = profiles
        index = profiles.T.tocsr()
        items = int(np.count_nonzero(row_sizes(profiles)))
        self.index = strongest(index, _affordable_length(row_sizes(index), items))

    def nearest(self, queries: csr_array, n: int) -> csr_array:
        """A row for each query, holding its `n` best matches."""
        batches = [csr_array((0, self._profiles.shape[0]), dtype=np.float32)]
        for start in range(0, queries.shape[0], BATCH):
            batch = queries[start : start + BATCH]
            shortlist = strongest(batch @ self.index, 2 * n)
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


def _affordable_length(lengths: Integers, items: int) -> int:
    """The longest that a term's list may be without exceeding the visits allowed."""
    lengths = lengths.astype(np.int64)
    allowed = max(VISITS_IN_TOTAL, VISITS_PER_ITEM * items)
    longest = bisect_right(
        range(1, items + 1), allowed, key=lambda cut: int(lengths @ np.minimum(lengths, cut))
    )
    return max(longest, SHORTEST_LIST)
