"""What a member hands to the hub: noisy sums under codes, and nothing else."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.federation import privacy, terms
from ppsr.federation.codes import Codes
from ppsr.federation.wire import Packed, ascends, require

MOST_LABEL_BYTES = 8 * 2**20


@dataclass(frozen=True, eq=False)
class Cohort(Packed):
    """The sums over one set of users, with one draw of noise.

    `extraction.Contributions` says what each user adds. Every array is in the order of the codes,
    so that its order tells nothing.
    """

    VERSION = 2
    LIMIT = 8 * 2**20
    ARRAYS = {
        "items": ("<u8", 1),
        "item_likes": ("<f4", 1),
        "core": ("<i4", 1),
        "groups": ("<u8", 2),
        "group_sizes": ("<i4", 1),
        "group_likes": ("<f4", 2),
        "pair_likes": ("<f4", 2),
    }

    # Random, and the same under every key, so that a member knows its own draw again.
    id: bytes
    # With the number of shared columns, this gives the size of the noise.
    mu: float
    columns: int
    users: int
    # The mean square root of a user's number of likes.
    depth: float
    # How many items the listed ones were chosen from.
    catalogue: int
    items: Codes
    item_likes: Floats
    # The positions in `items` of the best-liked ones.
    core: Positions
    # Rows of two feature codes. The group of a single feature has its code twice.
    groups: Codes
    group_sizes: Integers
    # groups of a single feature × core
    group_likes: Floats
    # core × core, above the diagonal
    pair_likes: Floats

    @property
    def is_single(self) -> Mask:
        """Which groups are those of one feature."""
        return np.equal(self.groups[:, 0], self.groups[:, 1])

    @property
    def noise(self) -> dict[str, float]:
        """The deviation of the noise on each part."""
        return privacy.noise_scales(self.mu, self.columns)

    @property
    def likes(self) -> Floats:
        """About how many users like each item. It can be negative."""
        return np.asarray(self.item_likes.astype(float) * self.depth)

    def in_order(self) -> Self:
        """The same sums, after the codes have been changed."""
        by_item = np.argsort(self.items)
        core = np.argsort(by_item)[self.core]
        by_core = np.argsort(core)
        groups = np.sort(self.groups, axis=1)
        by_group = np.lexsort(groups.T[::-1])
        pairs = self.pair_likes + self.pair_likes.T
        return replace(
            self,
            items=self.items[by_item],
            item_likes=self.item_likes[by_item],
            core=core[by_core],
            groups=groups[by_group],
            group_sizes=self.group_sizes[by_group],
            group_likes=self.group_likes[np.ix_(np.argsort(groups[self.is_single, 0]), by_core)],
            pair_likes=np.triu(pairs[np.ix_(by_core, by_core)]),
        )

    def validate(self) -> None:
        require(
            len(self.id) == 16
            and privacy.LEAST_MU <= self.mu <= privacy.MOST_MU
            and 1 <= self.columns <= terms.MOST_COLUMNS
            and 1 <= self.depth <= terms.MOST_DEPTH
            and len(self.items) == min(self.catalogue, terms.MOST_ITEMS)
            and self.catalogue <= terms.MOST_USERS
            and len(self.core) <= terms.MOST_CORE_ITEMS
            and len(self.groups) <= terms.MOST_GROUPS,
            "it is past the limits",
        )
        core = len(self.core)
        require(
            self.groups.shape == (*self.group_sizes.shape, 2)
            and self.item_likes.shape == self.items.shape
            and self.group_likes.shape == (self.is_single.sum(), core)
            and self.pair_likes.shape == (core, core)
            and ((self.core >= 0) & (self.core < len(self.items))).all(),
            "its arrays do not fit each other",
        )
        require(
            all(map(ascends, (self.items, self.core, self.groups)))
            and (self.groups[:, 0] <= self.groups[:, 1]).all()
            and not np.tril(self.pair_likes).any(),
            "its codes are out of order or repeated",
        )
        sizes = [self.users, *self.group_sizes.tolist()]
        require(1 <= min(sizes) <= max(sizes) <= terms.MOST_USERS, "a size is out of range")
        for sums in (self.item_likes, self.group_likes, self.pair_likes):
            require((np.abs(sums) <= terms.MOST_USERS).all(), "a sum is too large")


@dataclass(frozen=True, eq=False)
class Upload(Packed):
    """A member's cohorts, which have no user in common, and what its catalogue says."""

    VERSION = 2
    LIMIT = 24 * 2**20
    ARRAYS = {"facts": ("<u8", 2)}
    PARTS = {"cohorts": (Cohort, terms.MOST_COHORTS)}

    key_id: bytes
    cohorts: list[Cohort]
    # Rows of (head, relation, tail) codes.
    facts: Codes
    # The items' ids and titles, sealed under the members' key.
    labels: bytes

    @property
    def users(self) -> int:
        """The sum of the cohorts' noisy sizes."""
        return sum(cohort.users for cohort in self.cohorts)

    def validate(self) -> None:
        require(len(self.key_id) == 16, "its key id is not 16 bytes")
        require(len(self.labels) <= MOST_LABEL_BYTES, "its titles are too long")
        ids = {cohort.id for cohort in self.cohorts}
        require(0 < len(ids) == len(self.cohorts), "it has no cohort, or has one twice")
        require(
            self.facts.shape[1] == 3
            and len(self.facts) <= terms.MOST_FACTS
            and ascends(self.facts),
            "its facts are too many, or not triples in order",
        )
