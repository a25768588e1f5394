"""A fitted clustering, as requests use it. It needs only numpy and scipy."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, triu

from ppsr.clustering.content import ItemContent
from ppsr.clustering.links import Links, both_ways
from ppsr.clustering.matrices import (
    entry_rows,
    keep_entries,
    put_rows,
    strongest,
    take_rows,
    without_own,
)
from ppsr.clustering.placement import Placement
from ppsr.clustering.profiles import favour_own_cluster
from ppsr.clustering.search import NeighbourSearch
from ppsr.clustering.vocabulary import Vocabulary

LINK_TABLES = ("trained", "audience", "added")


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each item's cluster and its cluster neighbours. Items are catalogue positions.

    Attributes:
        labels: Each item's cluster, or -1 for an item with no view at all.
    """

    labels: np.ndarray
    _links: Links
    _placement: Placement
    _placed_profiles: csr_array

    def __post_init__(self) -> None:
        self.labels.setflags(write=False)

    @property
    def count(self) -> int:
        """The number of clusters."""
        return self._placement.clusters

    def top_terms(self, cluster: int, n: int) -> list[str]:
        """Up to `n` terms that most set a cluster's items apart from the rest, best first."""
        profiles = self._placement.profiles
        inside = profiles.T @ (self._placement.labels == cluster)
        columns = np.flatnonzero(inside)
        scores = inside[columns] ** 2 / profiles.sum(axis=0)[columns]
        terms = [term for view in self._placement.vocabularies.values() for term in view.terms]
        ranked = columns[np.argsort(-scores, kind="stable")]
        return list(dict.fromkeys(terms[column] for column in ranked))[:n]

    def similarities(self, item: int, others: np.ndarray) -> np.ndarray:
        """The item's similarity, from 0 to 1, to each of the others. Only neighbours have any."""
        return self._links.between(item, others)

    def affinity(self, items: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For every item, the weighted sum of its similarities to those that it neighbours."""
        return self._links.weighted_sum(np.asarray(items, np.intp), np.asarray(weights))

    def with_items(self, positions: np.ndarray, contents: Sequence[ItemContent]) -> Self:
        """A copy with new and edited items placed in a cluster and linked to their neighbours.

        New positions continue from the end. An edited item keeps the links that its audience gave.
        """
        items = np.asarray(positions, np.intp)
        size = self._size_with(items, len(contents))
        placement, n = self._placement, self._placement.neighbours
        profiles = placement.profiles_of(items, contents)
        among_trained = placement.search.nearest(profiles, 2 * n)
        shared = take_rows(self._links.audience, items)

        labels = np.pad(self.labels, (0, size - len(self.labels)))
        labels[items] = placement.labels_of(items, contents, among_trained + shared)

        placed_profiles = self._placed_profiles_with(items, profiles, size)
        among_placed = without_own(NeighbourSearch(placed_profiles).nearest(profiles, n), items)
        outdated = np.union1d(items, np.flatnonzero(self._links.placed))
        among_trained = keep_entries(among_trained, ~np.isin(among_trained.indices, outdated))
        # Chosen apart, so that a batch of similar new items cannot crowd out the liked ones.
        rows = shared
        rows.resize((len(items), size))
        for matches in (among_trained, among_placed):
            matches.resize(rows.shape)
            rows = rows + strongest(favour_own_cluster(matches, labels[items], labels), n)
        links = self._links.with_rows(items, rows, size)
        return replace(self, labels=labels, _links=links, _placed_profiles=placed_profiles)

    def _placed_profiles_with(self, items: np.ndarray, profiles: csr_array, size: int) -> csr_array:
        before = self._placed_profiles
        kept = keep_entries(before, ~np.isin(entry_rows(before), items))
        kept.resize((size, before.shape[1]))
        return kept + put_rows(profiles, items, kept.shape)

    def _size_with(self, items: np.ndarray, contents: int) -> int:
        size = len(self.labels) + np.count_nonzero(items >= len(self.labels))
        if len(items) != contents:
            raise ValueError(f"Got {len(items)} positions for {contents} items")
        if len(np.unique(items)) < len(items) or np.any((items < 0) | (items >= size)):
            raise ValueError("Positions must be distinct, and new ones must continue from the end")
        return int(size)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain numeric arrays for `np.savez`. None of them is about a user."""
        vocabularies = self._placement.vocabularies
        terms = json.dumps({name: view.terms for name, view in vocabularies.items()})
        arrays = {
            "labels": self.labels,
            "trained_labels": self._placement.labels,
            "neighbours": np.array(self._placement.neighbours),
            "placed": self._links.placed,
            "likes": self._placement.likes,
            "terms": np.frombuffer(terms.encode(), np.uint8),
            **{f"idf_{number}": view.idf for number, view in enumerate(vocabularies.values())},
            **_pack("placed_profiles", self._placed_profiles),
            **_pack("profiles", self._placement.profiles),
        }
        for name in LINK_TABLES:
            arrays |= _pack(name, triu(getattr(self._links, name), format="csr"))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        vocabularies = {
            name: Vocabulary(terms, arrays[f"idf_{number}"])
            for number, (name, terms) in enumerate(json.loads(arrays["terms"].tobytes()).items())
        }
        tables = {name: both_ways(_unpack(name, arrays)) for name in LINK_TABLES}
        links = Links(placed=arrays["placed"], **tables)
        placement = Placement(
            vocabularies,
            _unpack("profiles", arrays),
            arrays["trained_labels"],
            arrays["likes"],
            int(arrays["neighbours"]),
        )
        return cls(arrays["labels"], links, placement, _unpack("placed_profiles", arrays))


def _pack(name: str, matrix: csr_array) -> dict[str, np.ndarray]:
    return {
        f"{name}_values": matrix.data,
        f"{name}_columns": matrix.indices.astype(np.min_scalar_type(matrix.shape[1])),
        f"{name}_starts": matrix.indptr.astype(np.min_scalar_type(matrix.nnz)),
        f"{name}_shape": np.array(matrix.shape),
    }


def _unpack(name: str, arrays: Mapping[str, np.ndarray]) -> csr_array:
    parts = tuple(arrays[f"{name}_{part}"] for part in ("values", "columns", "starts"))
    return csr_array(parts, shape=tuple(arrays[f"{name}_shape"]))
