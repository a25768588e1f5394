"""An upload in words, for the member that is about to send it."""

from dataclasses import dataclass

import numpy as np

from ppsr.federation.data import CodedData
from ppsr.federation.terms import describe
from ppsr.federation.upload import Upload

ITEMS_SHOWN = 5
PAIRS_SHOWN = 20


@dataclass(frozen=True)
class GroupPreview:
    name: str
    users: int
    # (title, likes)
    items: list[tuple[str, int]]


@dataclass(frozen=True)
class Preview:
    summary: dict[str, int]
    groups: list[GroupPreview]
    # (title, title, users who like both)
    pairs: list[tuple[str, str, int]]

    def __str__(self) -> str:
        lines = [", ".join(f"{count:,} {name}" for name, count in self.summary.items()), ""]
        for group in self.groups:
            liked = "; ".join(f"{title} ({likes})" for title, likes in group.items)
            lines.append(f"{group.users:,} {group.name}: {liked}")
        lines += ["", *(f"{likes:,} like both {a} and {b}" for a, b, likes in self.pairs)]
        return "\n".join(lines)


def preview(upload: Upload, own: CodedData) -> Preview:
    """Every group, largest first, and the largest cells. The numbers are the noisy ones."""
    labels = own.keys.unseal(upload.labels)
    titles = [labels[code].title or labels[code].id for code in upload.items[upload.core].tolist()]

    def shown(codes: list[int], users: int, likes: np.ndarray) -> GroupPreview:
        features = {own.features.get(code, ("a value", "since removed")) for code in codes}
        items = [(titles[item], int(likes[item])) for item in _largest(likes, ITEMS_SHOWN)]
        return GroupPreview(f"people {describe(*sorted(features))}".strip(), int(users), items)

    groups = [shown([], upload.users, upload.item_likes[upload.core])] + [
        shown(upload.groups[row].tolist(), upload.group_sizes[row], upload.group_likes[row])
        for row in _largest(upload.group_sizes, len(upload.groups))
    ]
    cells = (divmod(cell, len(titles)) for cell in _largest(upload.pair_likes.ravel(), PAIRS_SHOWN))
    pairs = [(titles[a], titles[b], int(upload.pair_likes[a, b])) for a, b in cells]
    return Preview(upload.summary(), groups, pairs)


def _largest(counts: np.ndarray, most: int) -> list[int]:
    best = np.argsort(-counts, kind="stable")[:most]
    return list(best[counts[best] > 0].tolist())
