"""What a member hands to the hub: noisy counts under codes, and nothing else."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppsr.arrays import Positions
from ppsr.federation import terms
from ppsr.federation.codes import Codes
from ppsr.federation.wire import Packed, ascends, require


@dataclass(frozen=True, eq=False)
class Cells(Packed):
    """Every array is in the order of the codes, so that its order tells nothing."""

    ARRAYS = {
        "items": ("<u8", 1),
        "core": ("<i4", 1),
        "groups": ("<u8", 2),
        "group_likes": ("<i4", 2),
        "pair_likes": ("<i4", 2),
        "facts": ("<u8", 2),
    }

    key_id: bytes
    items: Codes
    # The positions in `items` of the best-liked ones.
    core: Positions
    # Rows of two feature codes. The group of a single feature has its code twice.
    groups: Codes
    # groups × core: how many of the group like the item.
    group_likes: np.ndarray
    # core × core, above the diagonal: how many users like both.
    pair_likes: np.ndarray
    # Rows of (head, relation, tail) codes.
    facts: Codes

    @property
    def is_single(self) -> np.ndarray:
        """Which groups are those of one feature."""
        return np.asarray(self.groups[:, 0] == self.groups[:, 1])

    def summary(self) -> dict[str, int]:
        """How many of each kind of node and edge there are."""
        return {
            "groups": len(self.groups),
            "items": len(self.items),
            "group–item edges": int(np.count_nonzero(self.group_likes)),
            "item–item edges": int(np.count_nonzero(self.pair_likes)),
            "facts": len(self.facts),
        }

    def validate(self) -> None:
        core = len(self.core)
        require(len(self.key_id) == 16, "its key id is not 16 bytes")
        require(
            self.groups.shape[1] == 2
            and self.facts.shape[1] == 3
            and self.group_likes.shape == (len(self.groups), core)
            and self.pair_likes.shape == (core, core)
            and ((self.core >= 0) & (self.core < len(self.items))).all(),
            "its arrays do not fit each other",
        )
        require(
            all(map(ascends, (self.items, self.core, self.groups, self.facts)))
            and (self.groups[:, 0] <= self.groups[:, 1]).all()
            and not np.tril(self.pair_likes).any(),
            "its codes are out of order or repeated",
        )


MOST_LABEL_BYTES = 8 * 2**20


@dataclass(frozen=True, eq=False)
class Upload(Cells):
    LIMIT = 24 * 2**20
    ARRAYS = Cells.ARRAYS | {"item_likes": ("<i4", 1), "group_sizes": ("<i4", 1)}

    users: int
    item_likes: np.ndarray
    group_sizes: np.ndarray
    # The items' ids and titles, sealed under the members' key.
    labels: bytes

    def summary(self) -> dict[str, int]:
        return {"users": self.users} | super().summary()

    def in_order(self) -> Self:
        """The same counts, after the codes have been changed."""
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
            group_likes=self.group_likes[np.ix_(by_group, by_core)],
            pair_likes=np.triu(pairs[np.ix_(by_core, by_core)]),
            facts=np.unique(self.facts, axis=0),
        )

    def validate(self) -> None:
        require(len(self.labels) <= MOST_LABEL_BYTES, "its titles are too long")
        for name, found, most in (
            ("items", self.items, terms.MOST_ITEMS),
            ("core items", self.core, terms.MOST_CORE_ITEMS),
            ("groups", self.groups, terms.MOST_GROUPS),
            ("facts", self.facts, terms.MOST_FACTS),
        ):
            require(len(found) <= most, f"it has over {most} {name}")
        super().validate()
        require(self.item_likes.shape == self.items.shape, "its counts do not fit its items")
        require(self.group_sizes.shape == (len(self.groups),), "its sizes do not fit its groups")
        sizes = np.array([self.users, *self.group_sizes.tolist()])
        is_sized = (sizes >= terms.SMALLEST_NOISY_GROUP) & (sizes <= terms.MOST_USERS)
        require(is_sized.all(), "a group is too small or too large")
        for cells in (self.item_likes, self.group_likes, self.pair_likes):
            kept = cells[cells != 0]
            in_range = (kept >= terms.SMALLEST_CELL) & (kept <= terms.MOST_USERS)
            require(in_range.all(), "a count is too small or too large")
