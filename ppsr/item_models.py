"""What training learns of how items relate, in the forms that a request reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Mask, Positions, StoredArrays
from ppsr.clustering.matrices import entry_rows, keep_entries, put_rows
from ppsr.feedback import Taste
from ppsr.vocabulary import Vocabulary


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

    def affinity(self, items: Positions, weights: Floats) -> Floats:
        """For every item, the weighted sum of its similarities to those that it neighbours."""
        kept = ~self.placed[items]
        total = sum_rows(self.trained, items[kept], weights[kept], len(self.placed))
        total[self.placed] = 0
        if self.added.nnz:
            total += sum_rows(self.added, items, weights, len(self.placed))
        return total

    def similarities(self, item: int, others: Positions) -> Floats:
        """The item's similarity, from 0 to 1, to each of the others. Only neighbours have any."""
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


def sum_rows(table: csr_array, rows: Positions, weights: Floats, size: int) -> Floats:
    """The sum of those rows, each times its weight, as a dense array of `size` entries."""
    # By hand, because scipy takes longer to check a request's few rows than to sum them.
    starts = table.indptr[rows]
    sizes = table.indptr[rows + 1] - starts
    entries = np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)
    values = table.data[entries] * np.repeat(weights, sizes)
    return np.bincount(table.indices[entries], values, size).astype(float, copy=False)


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
    def _gram(self) -> Floats:
        return (self.vectors.T @ self.vectors).astype(float)

    def predict(self, taste: Taste) -> Floats:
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

    def closeness(self, item: int, others: Positions) -> Floats:
        """The dot product of an item's factors with each other's, or 0 where one has none."""
        rows = self.items.positions(np.append(others, item))
        vectors = self.vectors[rows] * (rows >= 0)[:, None]
        return np.asarray(vectors[:-1] @ vectors[-1])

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
