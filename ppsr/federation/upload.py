"""What a member hands to the hub: noisy counts under codes, and nothing else."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppsr.federation import terms
from ppsr.federation.cells import Cells
from ppsr.federation.wire import require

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
