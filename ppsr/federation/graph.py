"""The fused multi-feature knowledge graph."""

import hashlib
from dataclasses import dataclass

import numpy as np

from ppsr.federation.cells import Cells
from ppsr.federation.wire import require
from ppsr.ledger.statements import MOST_MEMBERS

MOST_FUSED_CORE = 3_000
MOST_FUSED_GROUPS = 2_000
MOST_FUSED_FACTS = 300_000
# Edges are in fixed point, with this for one user.
UNIT = 64
# What a member's `holds` says of an item.
ABSENT, LISTED, IN_CORE = range(3)


@dataclass(frozen=True, eq=False)
class Graph(Cells):
    """Its edges are sums over the members, each member's count times `weights ÷ users`.

    Members differ in the items and groups that they have. The rows kept for each member say
    how many users stand behind each sum.
    """

    LIMIT = 320 * 2**20
    ARRAYS = Cells.ARRAYS | {
        "group_likes": ("<i8", 2),
        "pair_likes": ("<i8", 2),
        "users": ("<i4", 1),
        "weights": ("<i4", 1),
        "holds": ("u1", 2),
        "item_likes": ("<i4", 2),
        "group_sizes": ("<i4", 2),
    }

    members: list[str]
    users: np.ndarray
    # How many users each member counts for.
    weights: np.ndarray
    # members × items
    holds: np.ndarray
    item_likes: np.ndarray
    # members × groups
    group_sizes: np.ndarray
    # Each member's sealed ids and titles.
    labels: list[bytes]

    def digest(self) -> bytes:
        return hashlib.sha256(self.encode()).digest()

    def summary(self) -> dict[str, int]:
        return {"members": len(self.members), "users": int(self.users.sum())} | super().summary()

    def validate(self) -> None:
        super().validate()
        members = len(self.members)
        require(
            1 <= members <= MOST_MEMBERS
            and len(self.labels) == len(self.users) == len(self.weights) == members
            and self.holds.shape == self.item_likes.shape == (members, len(self.items))
            and self.group_sizes.shape == (members, len(self.groups))
            and (self.weights > 0).all()
            and (self.users >= self.weights).all(),
            "its arrays do not fit its members",
        )
