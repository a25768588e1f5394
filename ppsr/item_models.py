"""What training learns of how items relate, in the forms that a request reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Integers, Mask, Positions, StoredArrays
from ppsr.clustering.matrices import entry_rows, keep_entries, put_rows

# Items, which may repeat, and a value for each.
Terms = tuple[Positions, Floats]


@dataclass(slots=True)
class Sparse:
    """Values for a few items. Every other item has 0."""

    # Ascending.
    items: Positions
    # A value for each item, or several rows of them.
    values: Floats

    @classmethod
    def summed(cls, terms: Sequence[Terms]) -> Self:
        """The sum of each item's terms. Its cost does not depend on the number of items."""
        if not terms:
            return cls(NOTHING.items, NOTHING.values)
        distinct, places = _distinct(np.concatenate([items for items, _ in terms], dtype=np.int32))
        values = np.concatenate([values for _, values in terms])
        return cls(distinct, np.bincount(places, values, len(distinct)).astype(np.float32))

    def at(self, wanted: Positions) -> Floats:
        """The values of those items."""
        if not len(self.items):
            return np.zeros((*self.values.shape[:-1], len(wanted)), np.float32)
        places = self.items[:-1].searchsorted(wanted)
        return np.asarray(self.values.take(places, axis=-1) * (self.items.take(places) == wanted))


def _distinct(items: Integers) -> tuple[Positions, Integers]:
    """As `np.unique` with its inverse, in a third of the time."""
    ordered = np.sort(items)
    is_first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    distinct = ordered.compress(is_first).astype(np.intp)
    places = np.empty(distinct[-1] + 1 if len(distinct) else 0, np.int32)
    places[distinct] = np.arange(len(distinct))
    return distinct, places.take(items)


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
        if len(self._placed_items):
            kept = ~self.placed[items]
            near, values = _terms(self.trained, items[kept], weights[kept])
            terms = [(near, values * ~self.placed.take(near)), _terms(self.added, items, weights)]
        else:
            terms = [_terms(self.trained, items, weights)]
        found = Sparse.summed(terms)
        if len(found.items):
            places = found.items[:-1].searchsorted(items)
            found.values[places[found.items[places] == items]] = 0
        return found

    def among(self, items: Positions, others: Positions) -> Floats:
        """Items × others: their similarity, from 0 to 1, where they are neighbours."""
        trained = entries_among(self.trained, items, others)
        if not len(self._placed_items):
            return trained
        trained *= ~(self.placed[items, None] | self.placed[others])
        return trained + entries_among(self.added, items, others)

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
    """Several weighted sums of those rows. `weights` has sums × rows, and so sums × items come out.

    A row that the table is too old to have is empty.
    """
    is_used = (rows < table.shape[0]) & weights.any(axis=0)
    entries, sizes = entries_of(table.indptr, rows[is_used])
    distinct, places = _distinct(table.indices.take(entries))
    terms = weights[:, is_used].repeat(sizes, axis=1) * table.data.take(entries)
    sums = [np.bincount(places, each, len(distinct)) for each in terms]
    return Sparse(distinct, np.array(sums, np.float32))


def _terms(table: csr_array, rows: Positions, weights: Floats) -> Terms:
    entries, sizes = entries_of(table.indptr, rows)
    values = table.data.take(entries) * weights.astype(np.float32).repeat(sizes)
    return table.indices.take(entries), values


def entries_among(table: csr_array, rows: Positions, columns: Positions) -> Floats:
    """Rows × columns of the table, where the columns are distinct. A row that it lacks is empty."""
    among = np.zeros((len(rows), len(columns)), np.float32)
    if len(columns):
        (known,) = (rows < table.shape[0]).nonzero()
        entries, sizes = entries_of(table.indptr, rows[known])
        stored, order = table.indices.take(entries), columns.argsort()
        places = order.take(columns[order][:-1].searchsorted(stored))
        (found,) = (columns.take(places) == stored).nonzero()
        among[known.repeat(sizes)[found], places[found]] = table.data[entries[found]]
    return among


def entries_of(starts: Integers, rows: Positions) -> tuple[Positions, Integers]:
    """Given where each row starts: where those rows' entries are stored, and how many each has."""
    # By hand, because scipy takes longer to check a request's few rows than to sum them.
    ends = starts[1:].take(rows)
    sizes = ends - starts.take(rows)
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
