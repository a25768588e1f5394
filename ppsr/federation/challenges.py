"""The queries that a doubted member must answer, and the second vote."""

from collections.abc import Mapping, Sequence

import numpy as np

from ppsr.federation.checks import Verdict, check
from ppsr.federation.data import Holdings
from ppsr.federation.upload import Upload

MOST_CELLS = 200
GROUPS_ANSWERED = 20


def answer(upload: Upload, cells: Sequence[str]) -> dict[str, list[int]]:
    """For each doubted item: its likes, how often it is paired, and who likes it.

    Only the upload is read, since exact counts would give users away. The last numbers are the
    item's likes in the largest groups of one feature. An item that is not in the upload gets none.
    """
    position = {f"{code:016x}": item for item, code in enumerate(upload.items.tolist())}
    column = {item: place for place, item in enumerate(upload.core.tolist())}
    paired = upload.pair_likes.sum(axis=0) + upload.pair_likes.sum(axis=1)
    singles = np.flatnonzero(upload.is_single)
    groups = singles[np.argsort(-upload.group_sizes[singles], kind="stable")[:GROUPS_ANSWERED]]

    def about(item: int) -> list[int]:
        likes = [int(upload.item_likes[item])]
        if item not in column:
            return likes
        return [
            *likes,
            int(paired[column[item]]),
            *upload.group_likes[groups, column[item]].tolist(),
        ]

    return {cell: about(position[cell]) if cell in position else [] for cell in cells[:MOST_CELLS]}


def judge(
    upload: Upload, cells: Sequence[str], given: Mapping[str, list[int]] | None, own: Holdings
) -> Verdict:
    """Without an answer that fits the upload, its source gets no allowance for its audience."""
    if given is None:
        return check(upload, own)
    if given != answer(upload, cells):
        return Verdict(False, "The answer to the challenge contradicts the upload")
    return check(upload, own, by_audience=True)
