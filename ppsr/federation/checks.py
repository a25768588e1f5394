"""A member's test of another's upload against its own data: section 4.2.3 of the MuKG paper.

Each cohort is tested by itself, and every test allows for that cohort's known noise. *Surprise* is
−ln of an upper bound on the probability of a count at least as large as the one claimed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from scipy.stats import poisson

from ppsr.arrays import Floats
from ppsr.federation.codes import group_positions, positions
from ppsr.federation.data import CodedData
from ppsr.federation.extraction import Contributions
from ppsr.federation.graph import relative_to_everyone
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Cohort, Upload

# Noise alone goes this many deviations past a bound about once in 10⁹ times.
DEVIATIONS = 6
# With fewer likes of its own on the items in common, a member has nothing to compare with.
FEWEST_LIKES = 100
# How many times more another audience may like one item, and its favourites taken together.
ITEM_TOLERANCE = 3.0
FAVOURITES_TOLERANCE = 2.5
FAVOURITES = 20
FAVOURITES_SURPRISE = 12
# At each of these levels of surprise, honest counts are doubted with the chance below.
LEVELS = (6, 8, 11, 15, 20, 30)
FALSE_ALARM = 1e-5
# Tastes are compared only where agreement would show by so many deviations, and must then have
# this share of it.
TELLING_AGREEMENT = 20
LEAST_AGREEMENT = 0.15
MOST_USERS_COMPARED = 20_000
# A group that the checker hardly has excuses nothing, or a liar could invent one.
SMALLEST_EXCUSING_GROUP = 20
MOST_CELLS = 200


@dataclass(frozen=True)
class Verdict:
    """It may go to the hub: it holds no name and none of the checker's counts."""

    accept: bool
    reason: str
    # The codes of the items that the source is asked about, in hexadecimal. They are its own
    # favourites, since any choice by the checker's counts would tell it something of those.
    cells: tuple[str, ...] = ()


def check(upload: Upload, own: CodedData, *, by_audience: bool = False) -> Verdict:
    """The first vote. With `by_audience`, an item is excused if our users of its groups like it."""
    try:
        labels = own.keys.unseal(upload.labels)
    except FederationError:
        labels = None
    if labels is None or upload.key_id != own.keys.id:
        return Verdict(False, "It is not coded under the members' current key")
    comparisons = [_Comparison(cohort, own, by_audience) for cohort in upload.cohorts]
    for cohort, comparison in zip(upload.cohorts, comparisons, strict=True):
        if reason := _contradiction(cohort, len(own.terms.columns)) or comparison.doubt():
            best = cohort.items[np.argsort(-cohort.item_likes, kind="stable")[:FAVOURITES]]
            return Verdict(False, reason, tuple(f"{code:016x}" for code in sorted(best.tolist())))
    if any(comparison.is_possible for comparison in comparisons):
        return Verdict(True, "It adds up, and agrees with our data")
    return Verdict(True, "It adds up, and we have too little in common to compare")


def answer(upload: Upload, cells: Sequence[str]) -> dict[str, list[int]]:
    """For each doubted item, its likes in each cohort that lists it.

    Only the upload is read, since anything else would spend more of its users' privacy.
    """
    given: dict[str, list[int]] = {cell: [] for cell in cells[:MOST_CELLS]}
    for cohort in upload.cohorts:
        for code, likes in zip(cohort.items.tolist(), cohort.likes.tolist(), strict=True):
            given.get(f"{code:016x}", []).append(round(likes))
    return given


def judge(
    upload: Upload, cells: Sequence[str], given: Mapping[str, list[int]] | None, own: CodedData
) -> Verdict:
    """The second vote. Only an answer that fits earns the source an allowance for its audience."""
    if given is None:
        return check(upload, own)
    if given != answer(upload, cells):
        return Verdict(False, "The answer to the challenge contradicts the upload")
    return check(upload, own, by_audience=True)


def _contradiction(cohort: Cohort, columns: int) -> str:
    """Which bound on so many users' sums is broken by more than noise, if any is."""
    noise = cohort.noise
    users = cohort.users + DEVIATIONS * noise["users"]
    sizes = cohort.group_sizes[cohort.is_single] + DEVIATIONS * noise["group_sizes"]
    # If the listed items were chosen from more, their noise is the largest of that many.
    item_noise = noise["item_likes"] * math.sqrt(
        1 + 2 * math.log(max(cohort.catalogue, 1) / max(len(cohort.items), 1)) * 1.5
    )

    def is_longer(sums: Floats, most: float, deviation: float) -> bool:
        allowance = deviation * (math.sqrt(sums.size) + DEVIATIONS)
        return bool(
            np.linalg.norm(sums.astype(float))
            > math.hypot(most, allowance) + DEVIATIONS * deviation
        )

    pairs = cohort.pair_likes[np.triu_indices(len(cohort.core), 1)]
    broken = {
        "its noise is for another number of columns": cohort.columns != columns,
        "a group has more users than there are": (
            cohort.group_sizes > users + DEVIATIONS * noise["group_sizes"]
        ).any(),
        "there are more likes than its users can give": is_longer(
            cohort.item_likes, users, item_noise
        ),
        "a group has more likes than its users can give": any(
            is_longer(row, size, noise["group_likes"])
            for row, size in zip(cohort.group_likes, sizes.tolist(), strict=True)
        ),
        "items are paired more than its users can pair them": is_longer(
            pairs, users / math.sqrt(2), noise["pair_likes"]
        ),
    }
    return next((f"It does not add up: {rule}" for rule in broken if broken[rule]), "")


class _Comparison:
    """One cohort beside our own users, on the items that both have. Counts are in likes."""

    def __init__(self, cohort: Cohort, own: CodedData, by_audience: bool) -> None:
        self._cohort, self._own, self._by_audience = cohort, own, by_audience
        found = positions(own.items, cohort.items)
        self._items, self._theirs = found[found >= 0], cohort.likes[found >= 0]
        self._noise = cohort.noise["item_likes"] * cohort.depth
        # Weighed as theirs are, and scaled so that a count's variance is about its mean.
        self._weights = Contributions(own).weights()
        self._weights *= (self._weights @ own.likes).sum() / max(own.users, 1)
        self._ours = (self._weights @ own.likes)[self._items]
        self._candidates = len(self._items) * cohort.catalogue / max(len(cohort.items), 1)
        self.is_possible = self._ours.sum() >= FEWEST_LIKES

    def doubt(self) -> str:
        """Why the cohort does not fit our data, or nothing."""
        if not self.is_possible:
            return ""
        theirs, ours = self._theirs, self._ours
        slack = 3 * self._noise * math.sqrt(len(theirs))
        # What they would show if their users were like ours. One more like allows for our sample.
        expected = max(theirs.sum() + slack / 3, slack / 3) / ours.sum() * (ours + 1)
        if self._by_audience:
            expected *= self._audience_lift()
        surprises = _surprise(theirs, ITEM_TOLERANCE * expected, ours + 1, self._noise)
        if _are_too_many(surprises, self._candidates):
            return "Some items are liked far more than by our users"
        if any(self._has_strange_favourites(expected, count) for count in (5, 10, 20, 40)):
            return "Our users hardly like its favourite items"
        if self._shuns_our_favourites(slack):
            return "It hardly likes our users' favourite items"
        return self._doubt_of_tastes()

    def _has_strange_favourites(self, expected: Floats, count: int) -> bool:
        """Taken together, the best-liked items tell even a small member something."""
        top = np.argsort(-self._theirs, kind="stable")[:count]
        # Noise alone lifts the highest of many counts by at most this much, on average.
        luck = self._noise * math.sqrt(2 * math.log(self._candidates / len(top)))
        claimed, evidence = (self._theirs[top] - luck).sum(), (self._ours[top] + 1).sum()
        mean, noise = FAVOURITES_TOLERANCE * expected[top].sum(), self._noise * math.sqrt(len(top))
        return bool(_surprise(claimed, mean, evidence, noise)[0] > FAVOURITES_SURPRISE)

    def _shuns_our_favourites(self, slack: float) -> bool:
        """A small cohort's own favourites are half noise, but its counts for ours are not."""
        theirs, ours = self._theirs, self._ours
        # Items that were chosen from a larger catalogue all owe their place to luck.
        chosen_at = theirs.min() + self._noise if self._candidates > len(theirs) else 0
        if (likes := (theirs - chosen_at).sum() - slack) < FEWEST_LIKES:
            return False
        top = np.argsort(-ours, kind="stable")[:FAVOURITES]
        luck = np.sqrt(2 * ours[top] * np.log(len(ours) / len(top)))
        evidence = max(theirs[top].sum(), 0) + 3 * self._noise * math.sqrt(len(top))
        mean = FAVOURITES_TOLERANCE * evidence * ours.sum() / likes
        return bool(_surprise((ours[top] - luck).sum(), mean, evidence)[0] > FAVOURITES_SURPRISE)

    def _doubt_of_tastes(self) -> str:
        cohort, own = self._cohort, self._own
        own = own.only(np.argsort(own.user_digests)[:MOST_USERS_COMPARED])
        core = positions(own.items, cohort.items[cohort.core])
        groups = group_positions(own.groups, cohort.groups[cohort.is_single])
        columns, rows = np.flatnonzero(core >= 0), np.flatnonzero(groups >= 0)
        if len(columns) < 2:
            return ""
        added = Contributions(own)
        popularity = added.item_likes()[core[columns]] + 1
        by_group, by_pair = added.products(core[columns], popularity, groups[rows])
        above = np.triu_indices(len(columns), 1)
        pairs = cohort.pair_likes[np.ix_(columns, columns)][above]
        if self._are_unrelated(pairs, by_pair[above], "pair_likes", own.users, each=0.5):
            return "What its users like together has nothing to do with what ours do"
        theirs = relative_to_everyone(
            cohort.group_likes[np.ix_(rows, columns)], cohort.group_sizes[cohort.is_single][rows]
        )
        ours = relative_to_everyone(by_group, own.belongs[:, groups[rows]].sum(axis=0))
        if self._are_unrelated(theirs, ours, "group_likes", own.users, each=cohort.columns):
            return "What its groups like has nothing to do with what ours do"
        return ""

    def _are_unrelated(
        self, theirs: Floats, ours: Floats, part: str, users: int, each: float
    ) -> bool:
        """Whether both tables have a clear pattern, and the two patterns hardly agree.

        A table's pattern is its squared length, less what noise gives and less `each` a user,
        which is the most that users who had nothing in common would give.
        """
        theirs, ours = theirs.astype(float).ravel(), ours.ravel()
        noise = self._cohort.noise[part] ** 2 * (theirs.size + 3 * math.sqrt(2 * theirs.size))
        patterns = theirs @ theirs - noise - each * self._cohort.users, ours @ ours - each * users
        if min(patterns) <= 0:
            return False
        full = math.sqrt(math.prod(patterns))
        by_chance = math.sqrt(theirs @ theirs / theirs.size * (ours @ ours))
        return bool(full > TELLING_AGREEMENT * by_chance and theirs @ ours < LEAST_AGREEMENT * full)

    def _audience_lift(self) -> Floats:
        """How much more our users would like each item if, in some column, mixed as theirs are."""
        cohort, own, ours = self._cohort, self._own, self._ours
        found, sizes = group_positions(own.groups, cohort.groups), own.belongs.sum(axis=0)
        by_column: dict[str, list[int]] = {}
        for row in np.flatnonzero(cohort.is_single & (found >= 0)).tolist():
            if sizes[found[row]] >= SMALLEST_EXCUSING_GROUP:
                by_column.setdefault(own.features[int(cohort.groups[row, 0])][0], []).append(row)
        lift, weighed = np.ones(len(ours)), own.likes[:, self._items] * self._weights[:, None]
        for rows in by_column.values():
            likes = (own.belongs[:, found[rows]].T @ weighed).toarray()
            shares = cohort.group_sizes[rows] / max(cohort.users, cohort.group_sizes[rows].sum())
            mixed = (shares * own.users / sizes[found[rows]]) @ likes + (1 - shares.sum()) * ours
            lift = np.maximum(lift, (mixed + 1) / (ours + 1))
        return lift


def _surprise(
    counts: Floats | float, means: Floats | float, evidence: Floats | float, noise: float = 1e-9
) -> Floats:
    """For noisy counts whose means were estimated from `evidence` likes each.

    The true count is then negative binomial. This is Chernoff's bound on its tail and on the
    noise's, for whichever split of the excess between the two is the least surprising.
    """
    by_noise = np.maximum(counts - means, 0) * np.linspace(0, 1, 21)[:, None]
    true = np.maximum(counts - by_noise, means)
    both = true + evidence
    sampling = xlogy(true, true / means) - xlogy(both, both / (means + evidence))
    return np.asarray((sampling + (by_noise / noise) ** 2 / 2).min(axis=0))


def _are_too_many(surprises: Floats, candidates: float) -> bool:
    """Whether more counts pass some level of surprise than chance allows among so many."""
    return any(
        poisson.sf((surprises >= level).sum() - 1, candidates * math.exp(-level)) < FALSE_ALARM
        for level in LEVELS
    )
