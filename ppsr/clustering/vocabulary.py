"""The terms of one view, and their TF-IDF weights."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ppsr.clustering.matrices import unit_rows


def inverse_frequency(counts: np.ndarray, items: int) -> np.ndarray:
    """Smoothed, so that a term on every item still weighs something."""
    return (1 + np.log((1 + items) / (1 + counts))).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    terms: Sequence[str]
    idf: np.ndarray

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.terms)}

    def encode(self, documents: Iterable[Sequence[str]]) -> csr_array:
        """A TF-IDF row of unit length for each list of terms. Unknown terms are left out."""
        known = self._columns
        columns: list[int] = []
        counts: list[int] = []
        starts = [0]
        for document in documents:
            found = Counter(known[term] for term in document if term in known)
            columns += found
            counts += found.values()
            starts.append(len(columns))
        indices = np.array(columns, np.int32)
        weights = (1 + np.log(np.array(counts, np.float32))) * self.idf[indices]
        shape = (len(starts) - 1, len(self.terms))
        rows = csr_array((weights, indices, np.array(starts, np.int32)), shape=shape)
        rows.sort_indices()
        return unit_rows(rows)
