"""What training learns of how items relate, in the forms that a request reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Integers, Mask, Positions, StoredArrays
from ppsr.clustering.matrices import entry_rows, keep_entries, put_rows
from ppsr.feedback import Taste, likes_in
from ppsr.vocabulary import Vocabulary

# Items, which may repeat, and a value for each.
Terms = tuple[Positions, Floats]


@dataclass(slots=True)
class Sparse:
    """A number for every item: `common`, and for a few `items` their `values` on top of it."""

    # Ascending.
    items: Positions
    values: Floats
    common: float = 0.0

    @classmethod
    def of(cls, dense: Floats) -> Self:
        (items,) = (dense != 0).nonzero()
        return cls(items, dense[items].astype(np.float32, copy=False))

    @classmethod
    def summed(cls, terms: Sequence[Terms], size: int, apart_from: Positions | None = None) -> Self:
        """The sum of each item's terms. Its cost does not depend on the number of items."""
        named = np.concatenate([items for items, _ in terms], dtype=np.int32)
        named.sort()
        is_first = np.ones(len(named), bool)
        np.not_equal(named[1:], named[:-1], out=is_first[1:])
        distinct = named.compress(is_first).astype(np.intp)
        sums = np.empty(size, np.float32)
        sums[distinct] = 0
        for items, values in terms:
            np.add.at(sums, items, values.astype(np.float32, copy=False))
        if apart_from is not None:
            sums[apart_from] = 0
        return cls(distinct, sums.take(distinct))

    def __getitem__(self, wanted: Positions | int) -> Floats:
        if not len(self.items):
            return np.full(np.shape(wanted), self.common, np.float32)
        places = self.items[:-1].searchsorted(wanted)
        return np.asarray(self.values[places] * (self.items[places] == wanted) + self.common)

    def __mul__(self, factor: float) -> "Sparse":
        return Sparse(self.items, self.values * factor, self.common * factor)

    def plus(self, other: "Sparse", size: int) -> "Sparse":
        """The sum, of `size` items. The other's `common` is left out."""
        if not len(self.items):
            return Sparse(other.items, other.values, self.common)
        found = Sparse.summed([(self.items, self.values), (other.items, other.values)], size)
        return Sparse(found.items, found.values, self.common)

    def dense(self, size: int) -> Floats:
        values = np.full(size, self.common, np.float32)
        values[self.items] += self.values
        return values


NOTHING = Sparse(np.zeros(0, np.intp), np.zeros(0, np.float32))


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
    placed: Mask
    added: csr_array

    @classmethod
    def fitted(cls, chosen: csr_array, audience: csr_array) -> Self:
        """Link each item both ways to the neighbours in its row of `chosen`."""
        nothing = csr_array(chosen.shape, dtype=np.float32)
        return cls(both_ways(chosen), both_ways(audience), np.zeros(chosen.shape[0], bool), nothing)

    def affinity(self, items: Positions, weights: Floats) -> Sparse:
        """For each of their other neighbours, the weighted sum of its similarities to them."""
        if not len(self._placed_items):
            return Sparse.summed([_terms(self.trained, items, weights)], len(self.placed), items)
        kept = ~self.placed[items]
        near, values = _terms(self.trained, items[kept], weights[kept])
        terms = [(near, values * ~self.placed.take(near)), _terms(self.added, items, weights)]
        return Sparse.summed(terms, len(self.placed), items)

    def among(self, items: Positions, others: Positions) -> "Entries":
        """The similarities, from 0 to 1, between the items and those others that they neighbour."""
        # A placed item's trained row, if it has one, is voided below.
        trained = np.minimum(items, self.trained.shape[0] - 1)
        rows, columns, values = entries_among(self.trained, trained, others, len(self.placed))
        if not len(self._placed_items):
            return rows, columns, values
        values = values * ~(self.placed[items[rows]] | self.placed[others[columns]])
        more = entries_among(self.added, items, others, len(self.placed))
        return np.append(rows, more[0]), np.append(columns, more[1]), np.append(values, more[2])

    @cached_property
    def _placed_items(self) -> Positions:
        return np.flatnonzero(self.placed)

    def with_rows(self, items: Positions, rows: csr_array, size: int) -> Self:
        """A copy, for `size` items, in which those items have just the links in `rows`."""
        moved = np.zeros(size, bool)
        moved[items] = True
        old = keep_entries(self.added, ~(moved[entry_rows(self.added)] | moved[self.added.indices]))
        old.resize((size, size))
        new = both_ways(put_rows(rows, items, (size, size)))
        placed = moved | np.pad(self.placed, (0, size - len(self.placed)))
        return replace(self, placed=placed, added=old + new)


def both_ways(links: csr_array) -> csr_array:
    """The symmetric table in which each link also runs backwards."""
    return links.maximum(links.T)


def sum_rows(table: csr_array, rows: Positions, weights: Floats) -> Sparse:
    """The sum of those rows, each times its weight."""
    return Sparse.summed([_terms(table, rows, weights)], table.shape[1])


def _terms(table: csr_array, rows: Positions, weights: Floats) -> Terms:
    entries, sizes = _entries_of(table, rows)
    values = table.data.take(entries) * weights.astype(np.float32).repeat(sizes)
    return table.indices.take(entries), values


# For each entry, an index into the rows that were asked for, one into the columns, and its value.
Entries = tuple[Positions, Positions, Floats]


def entries_among(table: csr_array, rows: Positions, columns: Positions, size: int) -> Entries:
    """The table's entries in those rows and those distinct columns."""
    entries, sizes = _entries_of(table, rows)
    wanted = np.zeros(size, bool)
    wanted[columns] = True
    stored = table.indices.take(entries)
    (found,) = wanted.take(stored).nonzero()
    order = columns.argsort()
    return (
        sizes.cumsum().searchsorted(found, side="right"),
        order[columns[order].searchsorted(stored[found])],
        table.data[entries[found]],
    )


def _entries_of(table: csr_array, rows: Positions) -> tuple[Positions, Integers]:
    """Where those rows' entries are stored, and how many each has."""
    # By hand, because scipy takes longer to check a request's few rows than to sum them.
    ends = table.indptr[1:].take(rows)
    sizes = ends - table.indptr.take(rows)
    entries = (ends - sizes.cumsum()).repeat(sizes)
    entries += np.arange(len(entries))
    return entries, sizes


def pack_table(name: str, matrix: csr_array) -> StoredArrays:
    """A sparse matrix as small plain arrays, whose names start with `name`."""
    return {
        f"{name}_values": matrix.data,
        f"{name}_columns": matrix.indices.astype(np.min_scalar_type(matrix.shape[1])),
        f"{name}_starts": matrix.indptr.astype(np.min_scalar_type(matrix.nnz)),
        f"{name}_shape": np.array(matrix.shape),
    }


def unpack_table(name: str, arrays: StoredArrays) -> csr_array:
    """The inverse of `pack_table`."""
    parts = tuple(arrays[f"{name}_{part}"] for part in ("values", "columns", "starts"))
    return csr_array(parts, shape=tuple(arrays[f"{name}_shape"]))


# A like is trusted this much more than the absence of feedback, which has a confidence of 1.
EXTRA_CONFIDENCE = 15.0
# A few likes say little, so their regularisation is raised by this over their number squared.
SHORT_HISTORY_CAUTION = 60.0


@dataclass(frozen=True, eq=False)
class Factors:
    """As in "Collaborative Filtering for Implicit Feedback Datasets" (Hu, Koren and Volinsky).

    No user's factors are kept: each request solves them from the history, by equation 4.
    """

    # The positions of the items that have factors, and a row for each.
    items: Vocabulary
    vectors: Floats
    regularisation: float

    @cached_property
    def gram(self) -> Floats:
        return (self.vectors.T @ self.vectors).astype(float)

    def predict(self, taste: Taste) -> Floats:
        """A score for each of `items`. Those in the history get 0."""
        rows, strengths = self._history(taste)
        if strengths.max(initial=0) <= 0:
            return np.zeros(len(self.items), np.float32)
        known, extra = self.vectors[rows], EXTRA_CONFIDENCE * np.abs(strengths, dtype=np.float32)
        caution = 1 + SHORT_HISTORY_CAUTION / max(likes_in(strengths), 1) ** 2
        system = self.gram + (known.T * extra) @ known
        system.ravel()[:: len(system) + 1] += self.regularisation * caution
        wanted = ((1 + extra) * (strengths > 0)) @ known
        user = dposv(system.T, wanted, overwrite_a=True)[1]
        scores = self.vectors @ user.astype(np.float32)
        scores[rows] = 0
        return np.asarray(scores)

    def closeness(self, items: Positions, others: Positions) -> Floats:
        """Items × others: the dot product of their factors, or 0 where one has none."""
        rows = self.items.positions(np.concatenate([items, others]))
        vectors = self.vectors[rows] * (rows >= 0)[:, None]
        return np.asarray(vectors[: len(items)] @ vectors[len(items) :].T)

    def _history(self, taste: Taste) -> tuple[Positions, Floats]:
        rows = self.items.positions(taste.items)
        return rows[rows >= 0], taste.strengths[rows >= 0]

    def to_arrays(self) -> StoredArrays:
        """Plain numeric arrays for `np.savez`."""
        regularisation = np.array(self.regularisation)
        return {"items": self.items.pks, "vectors": self.vectors, "regularisation": regularisation}

    @classmethod
    def from_arrays(cls, arrays: StoredArrays) -> Self:
        """The inverse of `to_arrays`."""
        return cls(Vocabulary(arrays["items"]), arrays["vectors"], float(arrays["regularisation"]))


NO_FACTORS = Factors(Vocabulary.of([]), np.zeros((0, 0), np.float32), 1.0)
