"""The multi-feature knowledge graph, and its fusion from uploads by equation 5 of the MuKG paper.

Only integers and stable sorts are used, so every member computes the very same bytes.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppsr.federation.codes import group_positions, positions
from ppsr.federation.upload import Cells, Upload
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
        """SHA-256 of the canonical bytes."""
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


# With this many users, noise is about half of a cell's error. Weighing by the inverse of that
# error is weighing by size, except that a tiny member's noise does not spoil the rest.
NOISY_USERS = 400
# Among tiny members the cap would only let their noise outweigh a sound sample.
UNCAPPED_USERS = 1_000


def member_weights(users: np.ndarray) -> np.ndarray:
    """How many users each member counts for: at most as many as all the others together."""
    sound = users * users // (users + NOISY_USERS)
    others = sound.sum() - sound
    return np.asarray(
        np.minimum(sound, np.maximum(others, UNCAPPED_USERS)) if len(users) > 1 else sound
    )


def fuse(uploads: Mapping[str, Upload]) -> Graph:
    """Equation 5: one graph from the uploads, joined wherever their codes match."""
    require(1 <= len(uploads) <= MOST_MEMBERS, f"A fusion takes 1 to {MOST_MEMBERS} uploads")
    members = sorted(uploads)
    parts = [uploads[member] for member in members]
    require(len({part.key_id for part in parts}) == 1, "The uploads are under different keys")
    users = np.array([part.users for part in parts], dtype=np.int64)
    weights = member_weights(users)

    items = np.unique(np.concatenate([part.items for part in parts]))
    groups = np.unique(np.concatenate([part.groups for part in parts]), axis=0)
    holds = np.zeros((len(parts), len(items)), dtype=np.uint8)
    item_likes = np.zeros(holds.shape, dtype=np.int64)
    sizes = np.zeros((len(parts), len(groups)), dtype=np.int64)
    for row, part in enumerate(parts):
        places = positions(items, part.items)
        holds[row, places] = LISTED
        holds[row, places[part.core]] = IN_CORE
        item_likes[row, places] = np.minimum(part.item_likes, part.users)
        sizes[row, group_positions(groups, part.groups)] = np.minimum(part.group_sizes, part.users)

    core = _heaviest(item_likes * (holds == IN_CORE), weights, users, MOST_FUSED_CORE)
    kept = _heaviest(sizes, weights, users, MOST_FUSED_GROUPS)
    group_likes = np.zeros((len(kept), len(core)), dtype=np.int64)
    pair_likes = np.zeros((len(core), len(core)), dtype=np.int64)
    for part, weight in zip(parts, weights.tolist(), strict=True):
        columns = positions(items[core], part.items[part.core])
        rows = group_positions(groups[kept], part.groups)
        in_group = np.minimum(part.group_likes, np.minimum(part.group_sizes, part.users)[:, None])
        _add(group_likes, rows, columns, _weighed(in_group, weight, part.users))
        in_pair = np.minimum(part.pair_likes, part.users)
        _add(pair_likes, columns, columns, _weighed(in_pair, weight, part.users))

    return Graph(
        key_id=parts[0].key_id,
        items=items,
        core=core,
        groups=groups[kept],
        group_likes=group_likes,
        pair_likes=pair_likes,
        facts=_most_attested(np.concatenate([part.facts for part in parts])),
        members=members,
        users=users,
        weights=weights,
        holds=holds,
        item_likes=item_likes,
        group_sizes=sizes[:, kept],
        labels=[part.labels for part in parts],
    )


def _weighed(counts: np.ndarray, weight: np.ndarray | int, users: np.ndarray | int) -> np.ndarray:
    return np.asarray(counts.astype(np.int64) * weight * UNIT // users)


def _heaviest(counts: np.ndarray, weights: np.ndarray, users: np.ndarray, most: int) -> np.ndarray:
    """Of the columns for which any member has a count, those with the largest weighed sums."""
    found = np.flatnonzero(counts.any(axis=0))
    sums = _weighed(counts[:, found], weights[:, None], users[:, None]).sum(axis=0)
    return np.sort(found[np.argsort(-sums, kind="stable")[:most]])


def _add(total: np.ndarray, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray) -> None:
    total[np.ix_(rows[rows >= 0], columns[columns >= 0])] += cells[np.ix_(rows >= 0, columns >= 0)]


def _most_attested(facts: np.ndarray) -> np.ndarray:
    facts, members = np.unique(facts, axis=0, return_counts=True)
    return facts[np.sort(np.argsort(-members, kind="stable")[:MOST_FUSED_FACTS])]
