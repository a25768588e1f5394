"""The nodes and edges that an upload and the fused graph both have."""

from dataclasses import dataclass

import numpy as np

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
    items: np.ndarray
    # The positions in `items` of the best-liked ones.
    core: np.ndarray
    # Rows of two feature codes. The group of a single feature has its code twice.
    groups: np.ndarray
    # groups × core: how many of the group like the item.
    group_likes: np.ndarray
    # core × core, above the diagonal: how many users like both.
    pair_likes: np.ndarray
    # Rows of (head, relation, tail) codes.
    facts: np.ndarray

    @property
    def is_single(self) -> np.ndarray:
        """Which groups are those of one feature."""
        return self.groups[:, 0] == self.groups[:, 1]

    def summary(self) -> dict[str, int]:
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
