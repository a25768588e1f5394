"""A fitted clustering, as requests use it. It needs only numpy and scipy."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, triu

from ppsr.clustering.content import ItemContent
from ppsr.clustering.links import Links, both_ways
from ppsr.clustering.matrices import entry_rows, keep_entries, strongest
from ppsr.clustering.profiles import content_profiles, favour_own_cluster
from ppsr.clustering.search import NeighbourSearch
from ppsr.clustering.vocabulary import Vocabulary

NO_CLUSTER = -1
VOTERS = 15


@dataclass(frozen=True, eq=False)
class TrainedContent:
    """What new content is compared with: the items as they were in training."""

    vocabularies: Mapping[str, Vocabulary]
    profiles: csr_array
    likes: np.ndarray

    @cached_property
    def search(self) -> NeighbourSearch:
        return NeighbourSearch(self.profiles)

    def encode(self, items: np.ndarray, contents: Sequence[ItemContent]) -> csr_array:
        terms = [content.terms() for content in contents]
        views = [
            vocabulary.encode(item.get(name, ()) for item in terms)
            for name, vocabulary in self.vocabularies.items()
        ]
        likes = np.zeros(len(items))
        known = items < len(self.likes)
        likes[known] = self.likes[items[known]]
        return content_profiles(views, likes)


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each item's cluster and its cluster neighbours. Items are catalogue positions.

    Attributes:
        labels: Each item's cluster, or -1 for an item with no view at all.
        count: The number of clusters.
    """

    labels: np.ndarray
    count: int
    _links: Links
    _content: TrainedContent
    _links_per_item: int

    def __post_init__(self) -> None:
        self.labels.setflags(write=False)

    @classmethod
    def fitted(
        cls,
        labels: np.ndarray,
        links: Links,
        vocabularies: Mapping[str, Vocabulary],
        profiles: csr_array,
        likes: np.ndarray,
        links_per_item: int,
    ) -> Self:
        content = TrainedContent(vocabularies, profiles, likes)
        return cls(labels, int(labels.max(initial=NO_CLUSTER)) + 1, links, content, links_per_item)

    def top_terms(self, cluster: int, n: int) -> list[str]:
        """Up to `n` terms that most set a cluster's items apart from the rest, best first."""
        profiles = self._content.profiles
        inside = profiles.T @ (self.labels[: profiles.shape[0]] == cluster)
        columns = np.flatnonzero(inside)
        scores = inside[columns] ** 2 / profiles.sum(axis=0)[columns]
        terms = [term for view in self._content.vocabularies.values() for term in view.terms]
        ranked = columns[np.argsort(-scores, kind="stable")]
        return list(dict.fromkeys(terms[column] for column in ranked))[:n]

    def neighbours(self, item: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions and similarities, in (0, 1], of up to `n` neighbours, best first."""
        similarities = self.affinity(np.array([item]), np.ones(1))
        linked = np.flatnonzero(similarities)
        best = linked[np.argsort(-similarities[linked], kind="stable")[:n]]
        return best, similarities[best]

    def affinity(self, items: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For every item, the weighted sum of its similarities to those that it neighbours."""
        return self._links.weighted_sum(np.asarray(items, np.intp), np.asarray(weights))

    def with_items(self, positions: np.ndarray, contents: Sequence[ItemContent]) -> Self:
        """A copy with new and edited items placed in a cluster and linked to their neighbours.

        New positions continue from the end. An item is compared with the items that were trained
        on and not edited since, and joins the cluster in which its nearest ones weigh most.
        """
        items = np.asarray(positions, np.intp)
        size = self._size_with(items, len(contents))
        labels = np.pad(self.labels, (0, size - len(self.labels)), constant_values=NO_CLUSTER)
        outdated = np.pad(self._links.placed, (0, size - len(self.labels)))
        outdated[items] = True
        profiles = self._content.encode(items, contents)
        nearest = self._content.search.nearest(profiles, items, 2 * self._links_per_item)
        nearest = keep_entries(nearest, ~outdated[nearest.indices])
        shared = self._links.audience_rows(items)
        labels[items] = label_leftovers(self._vote(nearest + shared), contents, self.labels)
        rows = strongest(favour_own_cluster(nearest, labels[items], labels), self._links_per_item)
        return replace(
            self, labels=labels, _links=self._links.with_rows(items, rows + shared, size)
        )

    def _size_with(self, items: np.ndarray, contents: int) -> int:
        size = len(self.labels) + np.count_nonzero(items >= len(self.labels))
        if len(items) != contents:
            raise ValueError(f"Got {len(items)} positions for {contents} items")
        if len(np.unique(items)) < len(items) or np.any((items < 0) | (items >= size)):
            raise ValueError("Positions must be distinct, and new ones must continue from the end")
        return int(size)

    def _vote(self, nearest: csr_array) -> np.ndarray:
        voters = strongest(nearest, VOTERS)
        # Column 0 is NO_CLUSTER, which wins only where nobody votes.
        votes = np.zeros((voters.shape[0], self.count + 1))
        np.add.at(votes, (entry_rows(voters), self.labels[voters.indices] + 1), voters.data)
        return votes.argmax(axis=1) - 1

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain numeric arrays for `np.savez`. None of them is about a user."""
        vocabularies = self._content.vocabularies
        terms = json.dumps({name: view.terms for name, view in vocabularies.items()})
        arrays = {
            "labels": self.labels,
            "sizes": np.array([self.count, self._links_per_item]),
            "placed": self._links.placed,
            "likes": self._content.likes,
            "terms": np.frombuffer(terms.encode(), np.uint8),
            **{f"idf_{number}": view.idf for number, view in enumerate(vocabularies.values())},
            **_pack("profiles", self._content.profiles),
        }
        for name in ("trained", "audience", "added"):
            arrays |= _pack(name, triu(getattr(self._links, name), format="csr"))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        vocabularies = {
            name: Vocabulary(terms, arrays[f"idf_{number}"])
            for number, (name, terms) in enumerate(json.loads(arrays["terms"].tobytes()).items())
        }
        tables = {
            name: both_ways(_unpack(name, arrays)) for name in ("trained", "audience", "added")
        }
        links = Links(placed=arrays["placed"], **tables)
        content = TrainedContent(vocabularies, _unpack("profiles", arrays), arrays["likes"])
        count, links_per_item = arrays["sizes"].tolist()
        return cls(arrays["labels"], count, links, content, links_per_item)


def label_leftovers(
    labels: np.ndarray, contents: Sequence[ItemContent], known_labels: np.ndarray
) -> np.ndarray:
    """Put the items that have content, but no term that the model knows, in the largest cluster."""
    sizes = np.bincount(known_labels[known_labels != NO_CLUSTER])
    if not len(sizes):
        return labels
    leftovers = [item for item in np.flatnonzero(labels == NO_CLUSTER) if contents[item].terms()]
    labels = labels.copy()
    labels[leftovers] = sizes.argmax()
    return labels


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
