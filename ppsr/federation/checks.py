"""A member's test of another's upload against its own data: section 4.2.3 of the paper."""

from dataclasses import dataclass

import numpy as np

from ppsr.federation.codes import group_positions, positions
from ppsr.federation.consistency import EMPTY_CELL, contradictions
from ppsr.federation.data import Holdings
from ppsr.federation.noise import VARIANCE, noised
from ppsr.federation.surprise import surprise, too_surprising
from ppsr.federation.terms import LIKES_PER_USER, NOISE_SCALE, SMALLEST_GROUP, FederationError
from ppsr.federation.upload import Upload

MOST_DOUBTED = 50
# With fewer likes of its own on the items in common, a member has nothing to compare with.
FEWEST_LIKES = 100
# How many times more another audience may like one item, and its favourites taken together.
ITEM_TOLERANCE = 3.0
FAVOURITES_TOLERANCE = 2.5
FAVOURITES = (5, 10, 20, 40)
OUR_FAVOURITES = 20
FAVOURITES_SURPRISE = 12


@dataclass(frozen=True)
class Verdict:
    """It may go to the hub: it holds no name and none of the checker's counts."""

    accept: bool
    reason: str
    # The codes of the items whose counts are in doubt, in hexadecimal.
    cells: tuple[str, ...] = ()


def check(upload: Upload, own: Holdings, *, by_audience: bool = False) -> Verdict:
    """With `by_audience`, an item is also excused if our own users of the same groups like it."""
    try:
        labels = own.keys.unseal(upload.labels)
    except FederationError:
        labels = None
    if labels is None or upload.key_id != own.keys.id:
        return Verdict(False, "It is not coded under the members' current key")
    for rule, items in contradictions(upload, len(own.terms.columns)):
        return _doubt(f"It does not add up: {rule}", upload, items)

    found = positions(own.items, upload.items)
    common = np.flatnonzero(found >= 0)
    ours = own.likes.sum(axis=0)[found[common]].astype(float)
    if ours.sum() < FEWEST_LIKES or not upload.item_likes[common].any():
        return Verdict(True, "It adds up, and we have too little in common to compare")
    theirs = upload.item_likes[common].astype(float)
    scale = min(theirs.sum(), LIKES_PER_USER * upload.users) / ours.sum()
    lift = _audience_lift(upload, own, found[common], ours) if by_audience else np.ones(len(ours))

    def surprises(counts: np.ndarray) -> np.ndarray:
        return surprise(theirs, ITEM_TOLERANCE * scale * lift * (counts + 1), counts + 1)

    if len(strange := too_surprising(surprises(ours))):
        # Named by noisy counts, or a crafted upload could read ours off the list of doubts.
        blurred = surprises(np.maximum(noised(ours, own.keys.stream), 0))
        named = np.argsort(-blurred, kind="stable")[: 5 * -(-len(strange) // 5)]
        return _doubt("Some items are liked far more than by our users", upload, common[named])
    if len(favourites := _strange_favourites(theirs, ours, scale * lift)):
        return _doubt("Our users hardly like its favourite items", upload, common[favourites])
    if _shuns_our_favourites(theirs, ours):
        best = np.argsort(-theirs, kind="stable")[:OUR_FAVOURITES]
        return _doubt("It hardly likes our users' favourite items", upload, common[best])
    return Verdict(True, "It adds up, and agrees with our data")


def _strange_favourites(theirs: np.ndarray, ours: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Taken together, the best-liked items tell even a small member something."""
    best = np.argsort(-theirs, kind="stable")
    for count in reversed(FAVOURITES):
        top = best[:count]
        # Noise alone lifts the highest of many counts by about this much.
        luck = NOISE_SCALE * (1 + np.log(len(theirs) / len(top)))
        claimed = np.maximum(theirs[top] - luck, 0).sum(keepdims=True)
        mean = FAVOURITES_TOLERANCE * (scale[top] * (ours[top] + 1)).sum(keepdims=True)
        if surprise(claimed, mean, (ours[top] + 1).sum(keepdims=True))[0] > FAVOURITES_SURPRISE:
            return top
    return best[:0]


def _shuns_our_favourites(theirs: np.ndarray, ours: np.ndarray) -> bool:
    """A tiny member's own favourites are half noise, but its counts for ours are not."""
    likes = theirs.sum() - EMPTY_CELL * len(theirs) - 2 * np.sqrt(VARIANCE * len(theirs))
    if likes < FEWEST_LIKES:
        return False
    top = np.argsort(-ours, kind="stable")[:OUR_FAVOURITES]
    luck = np.sqrt(2 * ours[top] * np.log(len(ours) / len(top)))
    claimed = np.maximum(ours[top] - luck, 0).sum(keepdims=True)
    evidence = (theirs[top] + 1).sum(keepdims=True)
    mean = FAVOURITES_TOLERANCE * evidence * ours.sum() / likes
    return bool(surprise(claimed, mean, evidence)[0] > FAVOURITES_SURPRISE)


def _audience_lift(
    upload: Upload, own: Holdings, items: np.ndarray, ours: np.ndarray
) -> np.ndarray:
    """How much more our users would like each item if, in some column, they were mixed as theirs.

    A group that we hardly have excuses nothing, or a liar could invent one.
    """
    found = group_positions(own.groups, upload.groups)
    sizes = own.belongs.sum(axis=0)
    by_column: dict[str, list[int]] = {}
    for row in np.flatnonzero(upload.is_single & (found >= 0)).tolist():
        if sizes[found[row]] >= SMALLEST_GROUP:
            by_column.setdefault(own.features[int(upload.groups[row, 0])][0], []).append(row)
    lift = np.ones(len(items))
    for rows in by_column.values():
        likes = (own.belongs[:, found[rows]].T @ own.likes[:, items]).toarray()
        shares = upload.group_sizes[rows] / max(upload.users, upload.group_sizes[rows].sum())
        mixed = (shares * own.users / sizes[found[rows]]) @ likes + (1 - shares.sum()) * ours
        lift = np.maximum(lift, (mixed + 1) / (ours + 1))
    return lift


def _doubt(reason: str, upload: Upload, items: np.ndarray) -> Verdict:
    codes = upload.items[items[:MOST_DOUBTED]].tolist()
    return Verdict(False, reason, tuple(f"{code:016x}" for code in sorted(codes)))
