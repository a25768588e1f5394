"""A cohort in words, for the member that is about to send it."""

from dataclasses import dataclass

import numpy as np

from ppsr.arrays import Floats, Integers
from ppsr.federation import privacy
from ppsr.federation.data import CodedData
from ppsr.federation.extraction import assemble
from ppsr.federation.terms import describe
from ppsr.federation.upload import Cohort

ITEMS_SHOWN = 5
PAIRS_SHOWN = 20


@dataclass(frozen=True)
class GroupPreview:
    name: str
    users: int
    # (title, about how many like it)
    items: list[tuple[str, int]]


@dataclass(frozen=True)
class Preview:
    guarantee: str
    summary: dict[str, int]
    groups: list[GroupPreview]
    # (title, title, about how many like both)
    pairs: list[tuple[str, str, int]]

    def __str__(self) -> str:
        totals = ", ".join(f"{count:,} {name}" for name, count in self.summary.items())
        lines = [self.guarantee, "", totals, ""]
        for group in self.groups:
            liked = "; ".join(f"{title} ({likes})" for title, likes in group.items)
            lines.append(f"{group.users:,} {group.name}" + f": {liked}" * bool(liked))
        lines += ["", *(f"{likes:,} like both {a} and {b}" for a, b, likes in self.pairs)]
        return "\n".join(lines)


def preview(cohort: Cohort, own: CodedData) -> Preview:
    """Every group, largest first, and the largest cells, as a reader would estimate them."""
    titles = [own.names.get(code, "a removed item") for code in cohort.items[cohort.core].tolist()]
    rates = np.clip(cohort.likes[cohort.core] / cohort.users, 0, 1)
    # What one step of taste does to each item's rate.
    spread = np.sqrt(rates * len(rates))

    def shown(codes: list[int], users: int, likes: Floats) -> GroupPreview:
        features = {own.features.get(code, ("a value", "since removed")) for code in codes}
        items = [(titles[i], min(round(likes[i]), users)) for i in _largest(likes, ITEMS_SHOWN)]
        return GroupPreview(f"people {describe(*sorted(features))}".strip(), users, items)

    likes = np.zeros((len(cohort.groups), len(rates)))
    sizes = cohort.group_sizes
    likes[cohort.is_single] = np.outer(sizes[cohort.is_single], rates) + cohort.group_likes * spread
    groups = [shown([], cohort.users, cohort.users * rates)] + [
        shown(cohort.groups[row].tolist(), int(sizes[row]), likes[row])
        for row in _largest(sizes, len(sizes))
    ]
    both = cohort.users * np.outer(rates, rates) + cohort.pair_likes * np.outer(
        spread, np.sqrt(rates)
    )
    cells = (divmod(cell, len(titles)) for cell in _largest(np.triu(both, 1).ravel(), PAIRS_SHOWN))
    pairs = [(titles[a], titles[b], min(round(both[a, b]), cohort.users)) for a, b in cells]
    summary = {
        "users": cohort.users,
        "groups": len(cohort.groups),
        "items": len(cohort.items),
        "items with edges": len(cohort.core),
        "facts": len(assemble([cohort], own).facts),
    }
    size = cohort.noise["item_likes"] * cohort.depth
    guarantee = f"{privacy.guarantee(cohort.mu)} An item's likes are off by about {size:.0f}."
    return Preview(guarantee, summary, groups, pairs)


def _largest(counts: Floats | Integers, most: int) -> list[int]:
    best = np.argsort(-counts, kind="stable")[:most]
    return list(best[counts[best] > 0].tolist())
