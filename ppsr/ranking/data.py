"""What training is given."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.clustering.content import ItemContent
from ppsr.feedback import Opinions
from ppsr.vocabulary import Vocabulary


@dataclass(frozen=True)
class TrainingConfig:
    """What an operator may set.

    Attributes:
        seed: The same seed, data and stored social lists give the same model.
        exchanges: The most held-out users whose social lists are asked for.
    """

    seed: int = 0
    exchanges: int = 250

    def __post_init__(self) -> None:
        if not (0 <= self.seed < 2**32 and self.exchanges >= 0):
            raise ValueError("the seed must be from 0 to 2³² − 1, and exchanges 0 or more")


@dataclass(frozen=True)
class TrainingData:
    """Users and items are named by their keys."""

    items: Vocabulary
    # In the order of `items`, without comments.
    contents: Sequence[ItemContent]
    opinions: Opinions
    # (user, item, text)
    comments: Sequence[tuple[int, int, str]] = ()

    def without(self, users: Sequence[int]) -> Self:
        """As if these users had never come."""
        gone = set(users)
        return replace(
            self,
            opinions=self.opinions.where(~np.isin(self.opinions.users, users)),
            comments=[comment for comment in self.comments if comment[0] not in gone],
        )

    def described(self) -> list[ItemContent]:
        """The contents, with each item's comments."""
        said = defaultdict(list)
        for _, item, text in self.comments:
            said[item].append(text)
        return [
            replace(content, comments="\n".join(said[item])) if item in said else content
            for item, content in zip(self.items.ids.tolist(), self.contents, strict=True)
        ]

    def strengths(self) -> csr_array:
        """Users × items."""
        return self._matrix(self.opinions.strengths)

    def audience(self) -> csr_array:
        """Items × users, 1 for a like."""
        return self._matrix(self.opinions.likings > 0).T.tocsr()

    def _matrix(self, values: np.ndarray) -> csr_array:
        users, rows = np.unique(self.opinions.users, return_inverse=True)
        cells = rows.astype(np.int32), self.items.positions(self.opinions.items).astype(np.int32)
        matrix = csr_array((values, cells), shape=(len(users), len(self.items)), dtype=np.float32)
        matrix.eliminate_zeros()
        return matrix
