"""A member's test of another's upload against its own data: section 4.2.3 of the MuKG paper."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from scipy.stats import poisson

from ppsr.arrays import Mask
from ppsr.federation import noise
from ppsr.federation.codes import group_positions, positions
from ppsr.federation.data import CodedData
from ppsr.federation.noise import VARIANCE, noised
from ppsr.federation.terms import LIKES_PER_USER, NOISE_SCALE, SMALLEST_GROUP, FederationError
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

    def broken(
        rule: str, items: np.ndarray, where: Mask | np.bool_
    ) -> list[tuple[str, np.ndarray]]:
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
    return np.asarray((np.asarray(users) + COUNT_SLACK) * each + cells * EMPTY_CELL + spread)


LEVELS = (6, 8, 11, 15, 20, 30)
# The chance, at each level, that one test doubts counts which follow its model.
FALSE_ALARM = 1e-5
# The shares of a count's excess that are tried as being noise.
_NOISE_SHARES = np.linspace(0, 1, 11)[:, None]


def surprise(counts: np.ndarray, means: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """For noisy counts whose means were estimated from `evidence` likes each.

    The true count is then negative binomial, and this is Chernoff's bound on its tail.
    """
    noise = np.maximum(counts - means, 0) * _NOISE_SHARES
    true = np.maximum(counts - noise, means)
    both = true + evidence
    sampling = xlogy(true, true / means) - xlogy(both, both / (means + evidence))
    return np.asarray((sampling + noise / NOISE_SCALE).min(axis=0))


def too_surprising(surprises: np.ndarray) -> np.ndarray:
    """The positions past the highest level that more of them pass than chance allows."""
    for level in reversed(LEVELS):
        past = np.flatnonzero(surprises >= level)
        if poisson.sf(len(past) - 1, surprises.size * np.exp(-level)) < FALSE_ALARM:
            return past
    return np.zeros(0, dtype=np.int64)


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


def check(upload: Upload, own: CodedData, *, by_audience: bool = False) -> Verdict:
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
    upload: Upload, own: CodedData, items: np.ndarray, ours: np.ndarray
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
    upload: Upload, cells: Sequence[str], given: Mapping[str, list[int]] | None, own: CodedData
) -> Verdict:
    """Without an answer that fits the upload, its source gets no allowance for its audience."""
    if given is None:
        return check(upload, own)
    if given != answer(upload, cells):
        return Verdict(False, "The answer to the challenge contradicts the upload")
    return check(upload, own, by_audience=True)
