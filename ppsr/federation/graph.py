"""The multi-feature knowledge graph, and its fusion from uploads by equation 5 of the MuKG paper.

Every member must compute the very same bytes. So fusion uses stable sorts, and only those
operations on floats that IEEE 754 fixes to the last bit, one cohort after another: no matrix
product and no sum along an axis.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.federation.codes import Codes, group_positions, positions
from ppsr.federation.upload import Cohort, Upload
from ppsr.federation.wire import Packed, require
from ppsr.ledger.statements import MOST_MEMBERS

MOST_FUSED_CORE = 2_000
MOST_FUSED_GROUPS = 2_000
MOST_FUSED_FACTS = 300_000
# With this many users at μ = 1, noise is about half of the error in an item's rate.
NOISY_USERS = 4_000
# Among small members, a cap on the largest would only let their noise outweigh a sound sample.
UNCAPPED_USERS = 2_000


@dataclass(frozen=True, eq=False)
class Graph(Packed):
    """Its edges are weighted means over the cohorts that have both of their ends.

    An edge's *effect* is how far it moves an item's rate, divided by the square root of that rate.
    """

    VERSION = 2
    LIMIT = 320 * 2**20
    ARRAYS = {
        "users": ("<i4", 1),
        "items": ("<u8", 1),
        "holds": ("?", 2),
        "rates": ("<f4", 1),
        "core": ("<i4", 1),
        "groups": ("<u8", 2),
        "group_sizes": ("<i4", 2),
        "group_effects": ("<f4", 2),
        "group_precision": ("<f4", 2),
        "pair_effects": ("<f4", 2),
        "pair_weights": ("<f4", 2),
        "facts": ("<u8", 2),
    }

    members: list[str]
    users: Integers
    # Each member's sealed ids and titles.
    labels: list[bytes]
    items: Codes
    # members × items
    holds: Mask
    # The share of users who like each item, among the members that have it.
    rates: Floats
    # The positions in `items` of those that have edges to features and to each other.
    core: Positions
    # Rows of two feature codes. The group of a single feature has its code twice.
    groups: Codes
    # members × groups
    group_sizes: Integers
    # features × core, with one over each effect's variance, which is 0 where no cohort has it.
    group_effects: Floats
    group_precision: Floats
    # core × core: the covariance of two items' effects over users, and the weight behind it.
    pair_effects: Floats
    pair_weights: Floats
    # Rows of (head, relation, tail) codes.
    facts: Codes

    @property
    def is_single(self) -> Mask:
        """Which groups are those of one feature."""
        return np.equal(self.groups[:, 0], self.groups[:, 1])

    @property
    def features(self) -> Codes:
        """The codes of the features that have a row of effects."""
        return self.groups[self.is_single, 0]

    def digest(self) -> bytes:
        """SHA-256 of the canonical bytes."""
        return hashlib.sha256(self.encode()).digest()

    def summary(self) -> dict[str, int]:
        """How many of each kind of node there are."""
        return {
            "members": len(self.members),
            "users": int(self.users.sum()),
            "groups": len(self.groups),
            "items": len(self.items),
            "items with edges": len(self.core),
            "facts": len(self.facts),
        }


def cohort_weights(uploads: Sequence[Upload]) -> list[float]:
    """One over each cohort's error, in users. No member counts as larger than all the others."""
    everyone, weights = sum(upload.users for upload in uploads), []
    for upload in uploads:
        counted = min(upload.users, max(everyone - upload.users, UNCAPPED_USERS))
        for cohort in upload.cohorts:
            users = cohort.users * counted / upload.users
            weights.append(users * users / (users + NOISY_USERS / (cohort.mu * cohort.mu)))
    return weights


def fuse(uploads: Mapping[str, Upload]) -> Graph:
    """Equation 5: one graph from the uploads, joined wherever their codes match."""
    require(1 <= len(uploads) <= MOST_MEMBERS, f"A fusion takes 1 to {MOST_MEMBERS} uploads")
    members = sorted(uploads)
    parts = [uploads[member] for member in members]
    require(len({part.key_id for part in parts}) == 1, "The uploads are under different keys")
    cohorts = [cohort for part in parts for cohort in part.cohorts]
    weights = cohort_weights(parts)

    items = np.unique(np.concatenate([cohort.items for cohort in cohorts]))
    groups = np.unique(np.concatenate([cohort.groups for cohort in cohorts]), axis=0)
    holds = np.zeros((len(parts), len(items)), dtype=bool)
    sizes = np.zeros((len(parts), len(groups)), dtype=np.int64)
    in_core = np.zeros(len(items), dtype=bool)
    for row, part in enumerate(parts):
        for cohort in part.cohorts:
            places = positions(items, cohort.items)
            holds[row, places] = in_core[places[cohort.core]] = True
            sizes[row, group_positions(groups, cohort.groups)] += cohort.group_sizes

    rates = _rates(cohorts, weights, items)
    core = _largest(rates * in_core, MOST_FUSED_CORE)
    kept = _largest(sizes.sum(axis=0), MOST_FUSED_GROUPS)
    features = groups[kept][groups[kept, 0] == groups[kept, 1], 0]
    facts, attested = np.unique(
        np.concatenate([p.facts for p in parts]), axis=0, return_counts=True
    )
    return Graph(
        members,
        np.array([part.users for part in parts]),
        [part.labels for part in parts],
        items,
        holds,
        rates,
        core,
        groups[kept],
        sizes[:, kept],
        *_group_edges(cohorts, weights, features, items[core]),
        *_pair_edges(cohorts, weights, items[core]),
        facts[_largest(attested, MOST_FUSED_FACTS)],
    )


def relative_to_everyone(group_likes: Floats, sizes: Integers) -> Floats:
    """Groups' sums of tastes, less their part of the total, which only the noisy centre causes."""
    total = sum(group_likes.astype(float), np.zeros(group_likes.shape[1]))
    return np.asarray(group_likes - sizes[:, None] * total / max(int(sizes.sum()), 1))


def rate_sums(cohorts: Sequence[Cohort], weights: Sequence[float], items: Codes) -> Floats:
    """Three rows over the items: the weighted sum of their rates, its variance, and its weight."""
    total, variance, behind = np.zeros((3, len(items)))
    for cohort, weight in zip(cohorts, weights, strict=True):
        places = positions(items, cohort.items)
        total[places] += weight * np.minimum(cohort.likes / cohort.users, 1)
        deviation = weight * cohort.noise["item_likes"] * cohort.depth / cohort.users
        variance[places] += deviation * deviation
        behind[places] += weight
    return np.array([total, variance, behind])


def _rates(cohorts: Sequence[Cohort], weights: Sequence[float], items: Codes) -> Floats:
    """A rate within two deviations of its noise becomes 0, and one well above it hardly moves."""
    total, variance, behind = rate_sums(cohorts, weights, items)
    is_clear = total > 2 * np.sqrt(variance)
    shrunk = total - 4 * variance / np.where(is_clear, total, 1)
    # The small remainder keeps the other items in order.
    return np.asarray((is_clear * shrunk * 0.9 + 0.1 * np.maximum(total, 0)) / behind, np.float32)


def _group_edges(
    cohorts: Sequence[Cohort], weights: Sequence[float], features: Codes, core: Codes
) -> tuple[Floats, Floats]:
    total, variance, behind = np.zeros((3, len(features), len(core)))
    for cohort, weight in zip(cohorts, weights, strict=True):
        rows = positions(features, cohort.groups[cohort.is_single, 0])
        columns = positions(core, cohort.items[cohort.core])
        sizes = np.minimum(cohort.group_sizes[cohort.is_single], cohort.users).astype(np.int64)
        sums, size = relative_to_everyone(cohort.group_likes, sizes), sizes[:, None].astype(float)
        weighed = weight * (size / cohort.users) * (size / cohort.users) * np.ones(len(columns))
        noise = cohort.noise["group_likes"] * math.sqrt(len(columns)) / size
        _add(total, rows, columns, weighed * math.sqrt(len(columns)) * (sums / size).clip(-1, 1))
        _add(variance, rows, columns, weighed * weighed * (noise * noise + 1 / size))
        _add(behind, rows, columns, weighed)
    return _ratio(total, behind), _ratio(behind * behind, variance)


def _pair_edges(
    cohorts: Sequence[Cohort], weights: Sequence[float], core: Codes
) -> tuple[Floats, Floats]:
    total, behind = np.zeros((2, len(core), len(core)))
    for cohort, weight in zip(cohorts, weights, strict=True):
        columns = positions(core, cohort.items[cohort.core])
        means = ((cohort.pair_likes + cohort.pair_likes.T).astype(float) / cohort.users).clip(-1, 1)
        _add(total, columns, columns, weight * len(columns) * means)
        _add(behind, columns, columns, weight * (1 - np.eye(len(columns))))
    return _ratio(total, behind), behind.astype(np.float32)


def _add(total: Floats, rows: Positions, columns: Positions, cells: Floats) -> None:
    total[np.ix_(rows[rows >= 0], columns[columns >= 0])] += cells[np.ix_(rows >= 0, columns >= 0)]


def _ratio(above: Floats, below: Floats) -> Floats:
    return (above / np.where(below > 0, below, 1)).astype(np.float32)


def _largest(values: Floats | Integers, most: int) -> Positions:
    best = np.argsort(-values, kind="stable")[:most]
    return np.sort(best[values[best] > 0])
