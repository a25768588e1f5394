"""A member's vote on another's upload: section 4.2.3 of the MuKG paper.

A vote is made from uploads, which have their noise already, and from the voter's catalogue. It
therefore spends nothing of anyone's privacy, however often it is asked for and whatever about.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ppsr.arrays import Floats
from ppsr.federation.codes import NO_CODES, Codes, Keys
from ppsr.federation.comparison import FAVOURITES, Comparison
from ppsr.federation.terms import FederationError, Terms
from ppsr.federation.upload import Cohort, Upload

# The reason of every yes.
NOTHING_AGAINST = "We found nothing against it"
# Noise alone goes this many deviations past a bound about once in 10⁹ times.
DEVIATIONS = 6
MOST_CELLS = 200


@dataclass(frozen=True)
class Evidence:
    """All that a voter knows when it tests one upload."""

    terms: Terms
    keys: Keys
    # The `clearest` cohort of the voter's upload, if it has one.
    own: Cohort | None
    # The items that it had when it drew that cohort, which lists only so many of them.
    catalogue: Codes = field(default_factory=NO_CODES.copy)
    # The uploads of the members that are neither the voter nor the source.
    others: Sequence[Upload] = ()


@dataclass(frozen=True)
class Verdict:
    """A yes or a no, as it goes to the hub."""

    accept: bool
    reason: str
    # The codes of the items that the source is asked about, in hexadecimal: its own favourites.
    cells: tuple[str, ...] = ()


def check(upload: Upload, evidence: Evidence, *, by_audience: bool = False) -> Verdict:
    """The first vote. With `by_audience`, an item is excused if the source's groups like it."""
    try:
        labels = evidence.keys.unseal(upload.labels)
    except FederationError:
        labels = None
    if labels is None or upload.key_id != evidence.keys.id:
        return Verdict(False, "It is not coded under the members' current key")
    for cohort in upload.cohorts:
        contradiction = _contradiction(cohort, len(evidence.terms.columns))
        if reason := contradiction or _doubt(cohort, evidence, by_audience):
            best = cohort.items[np.argsort(-cohort.item_likes, kind="stable")[:FAVOURITES]]
            return Verdict(False, reason, tuple(f"{code:016x}" for code in sorted(best.tolist())))
    return Verdict(True, NOTHING_AGAINST)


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
    upload: Upload, cells: Sequence[str], given: Mapping[str, list[int]] | None, evidence: Evidence
) -> Verdict:
    """The second vote. Only an answer that fits earns the source an allowance for its audience."""
    if given is None:
        return check(upload, evidence)
    if given != answer(upload, cells):
        return Verdict(False, "The answer to the challenge contradicts the upload")
    return check(upload, evidence, by_audience=True)


def _doubt(cohort: Cohort, evidence: Evidence, by_audience: bool) -> str:
    """Why the cohort does not fit the voter's upload or, failing that, most of the others'."""
    if evidence.own:
        comparison = Comparison(cohort, evidence.own, evidence.catalogue)
        if comparison.is_possible:
            return comparison.doubt(by_audience=by_audience)
    comparisons = (Comparison(cohort, clearest(upload)) for upload in evidence.others)
    others = [each.doubt(by_audience=by_audience) for each in comparisons if each.is_possible]
    against = [doubt for doubt in others if doubt]
    # Never one member's word against another's, since either may be the liar.
    if len(against) >= 2 and 2 * len(against) > len(others):
        return "It does not fit most of the other members' uploads"
    return ""


def clearest(upload: Upload) -> Cohort:
    """The cohort whose sums stand out most from their noise."""
    return max(upload.cohorts, key=lambda cohort: cohort.users * cohort.mu)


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
