"""Finding the cluster of a new or edited item without retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ppsr.clustering.content import ItemContent
from ppsr.clustering.matrices import entry_rows, strongest
from ppsr.clustering.profiles import content_profiles
from ppsr.clustering.search import NeighbourSearch
from ppsr.clustering.vocabulary import Vocabulary

NO_CLUSTER = -1
VOTERS = 15


@dataclass(frozen=True, eq=False)
class Placement:
    """The items as they were in training, for new content to be compared with.

    Attributes:
        vocabularies: The terms of each view but the audience, in the order of the profiles.
        profiles: Each item's content profile.
        labels: Each item's cluster.
        likes: The size of each item's audience.
        neighbours: How many neighbours an item links to.
    """

    vocabularies: Mapping[str, Vocabulary]
    profiles: csr_array
    labels: np.ndarray
    likes: np.ndarray
    neighbours: int

    @cached_property
    def clusters(self) -> int:
        return int(self.labels.max(initial=NO_CLUSTER)) + 1

    @cached_property
    def search(self) -> NeighbourSearch:
        return NeighbourSearch(self.profiles)

    def profiles_of(self, items: np.ndarray, contents: Sequence[ItemContent]) -> csr_array:
        terms = [content.terms() for content in contents]
        views = [
            vocabulary.encode(item.get(name, ()) for item in terms)
            for name, vocabulary in self.vocabularies.items()
        ]
        return content_profiles(views, self._likes_of(items))

    def labels_of(
        self, items: np.ndarray, contents: Sequence[ItemContent], matches: csr_array
    ) -> np.ndarray:
        """For each item, the cluster in which its best `matches` weigh most."""
        voters = strongest(matches, VOTERS)
        # Column 0 stands for NO_CLUSTER, which wins only where nobody votes.
        votes = np.zeros((len(items), self.clusters + 1))
        np.add.at(votes, (entry_rows(voters), self.labels[voters.indices] + 1), voters.data)
        labels = votes.argmax(axis=1) - 1
        audience_only = (labels == NO_CLUSTER) & (self._likes_of(items) > 0)
        labels[audience_only] = self.labels[items[audience_only]]
        return label_leftovers(labels, contents, self.labels)

    def _likes_of(self, items: np.ndarray) -> np.ndarray:
        likes = np.zeros(len(items))
        trained = items < len(self.likes)
        likes[trained] = self.likes[items[trained]]
        return likes


def label_leftovers(
    labels: np.ndarray, contents: Sequence[ItemContent], trained_labels: np.ndarray
) -> np.ndarray:
    """Put the items that have content, but no term that the model knows, in the largest cluster."""
    unlabelled = np.flatnonzero(labels == NO_CLUSTER).tolist()
    leftovers = [item for item in unlabelled if contents[item].terms()]
    labels = labels.copy()
    if leftovers and np.any(clustered := trained_labels != NO_CLUSTER):
        labels[leftovers] = np.bincount(trained_labels[clustered]).argmax()
    return labels
