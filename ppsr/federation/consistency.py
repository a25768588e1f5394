"""Whether an upload adds up. These tests need no data but the upload itself."""

from collections.abc import Iterator

import numpy as np

from ppsr.federation import noise
from ppsr.federation.terms import LIKES_PER_USER, NOISE_SCALE
from ppsr.federation.upload import Upload

# The difference of two noises passes this about once in 10¹¹ cells.
SLACK = 28 * NOISE_SCALE
# The same for one count that many sums lean on, about once in 10⁹.
COUNT_SLACK = 20 * NOISE_SCALE
DEVIATIONS = 8
# The most that noise and dropping add to a cell on average, which is to an empty one.
EMPTY_CELL = float(noise.expected_cell(np.zeros(1))[0])


def contradictions(upload: Upload, columns: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each rule that exact counts obey, with the positions of items whose counts break it."""
    likes, sizes = upload.item_likes.astype(np.int64), upload.group_sizes.astype(np.int64)
    core, pairs = likes[upload.core], upload.pair_likes + upload.pair_likes.T
    groups = upload.group_likes
    best = np.argsort(-likes, kind="stable")

    def broken(rule: str, items: np.ndarray, where: np.ndarray) -> list[tuple[str, np.ndarray]]:
        return [(rule, items[where])] if where.any() else []

    yield from broken(
        "an item has more likes than there are users", best, likes[best] > upload.users + SLACK
    )
    yield from broken(
        "there are more likes than the users may contribute",
        best,
        np.full(len(best), likes.sum() > _most(upload.users, LIKES_PER_USER, len(likes)))
        | (sizes > upload.users + SLACK).any(),
    )
    yield from broken(
        "a group has more likes of an item than it has users, or than the item has in all",
        upload.core,
        (groups > np.minimum(sizes[:, None], core) + SLACK).any(axis=0),
    )
    yield from broken(
        "a group has more likes than its users may contribute",
        upload.core,
        groups[groups.sum(axis=1) > _most(sizes, LIKES_PER_USER, len(core))].any(axis=0),
    )
    yield from broken(
        "an item's likes in the groups come to more than it has in all",
        upload.core,
        groups.sum(axis=0) > _most(core, columns * (columns + 1) // 2, len(sizes)),
    )
    yield from broken(
        "more users like two items than like one of them",
        upload.core,
        (pairs > core[:, None] + SLACK).any(axis=1),
    )
    yield from broken(
        "an item is paired with more likes than its users may contribute",
        upload.core,
        pairs.sum(axis=1) > _most(core, LIKES_PER_USER - 1, len(core)),
    )


def _most(users: np.ndarray | int, each: float, cells: int) -> np.ndarray:
    """The largest plausible sum of noisy cells, to which each user adds at most `each`."""
    spread = DEVIATIONS * np.sqrt(cells * noise.VARIANCE)
    return (np.asarray(users) + COUNT_SLACK) * each + cells * EMPTY_CELL + spread
