"""What a provider that follows the protocol can learn about who likes what."""

from collections import defaultdict

import numpy as np
from scipy.sparse import csc_array
from sklearn.metrics import roc_auc_score

from ppsr.exchange.blinding import DUMMY
from ppsr_tools.study.audit import provider_guesses as guesses
from ppsr_tools.study.audit.paper import PaperExchange
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.subject import Effort, Exchanges, Subject

PLANTED_LIKES = 50
PLANTED_EXCHANGES = 100
MOST_AUC_KNOWING_NONE = 0.56
MOST_AUC_KNOWING_OTHERS = 0.75


def provider_findings(
    subject: Subject,
    played: Exchanges,
    paper: list[PaperExchange],
    effort: Effort,
    rng: np.random.Generator,
) -> list[Finding]:
    everyone = len(subject.weights)
    count = min(PLANTED_EXCHANGES, everyone)
    some = _mean_aucs(subject, played, count, effort.plantings, rng)
    every = _mean_aucs(subject, played, everyone, effort.plantings_for_every_target, rng)
    few, many = f"{count} exchanges", f"{everyone:,} exchanges, one for each target"
    return [
        Finding(
            "items_tied",
            "Items tied to their only liker, in one exchange",
            _items_tied_in_paper(subject, paper),
            _items_tied(subject, played),
        ),
        Finding(
            "likes_knowing_none",
            f"Planted likes (AUC), knowing no ratings, {few}",
            some["paper_none"],
            some["none"],
            at_most=MOST_AUC_KNOWING_NONE,
            enough_data=subject.can_be_judged,
        ),
        Finding(
            "likes_knowing_others",
            f"Planted likes (AUC), knowing all other ratings, {few}",
            some["paper_others"],
            some["others"],
            at_most=MOST_AUC_KNOWING_OTHERS,
            enough_data=subject.can_be_judged,
        ),
        Finding("likes_without_noise", "The same, were there no noise", None, some["noiseless"]),
        Finding(
            "likes_knowing_none_every_target",
            f"Planted likes (AUC), knowing no ratings, {many}",
            every["paper_none"],
            every["none"],
        ),
        Finding(
            "likes_knowing_others_every_target",
            "The same, knowing all other ratings",
            every["paper_others"],
            every["others"],
        ),
        _community_taste(subject, played),
    ]


def _items_tied_in_paper(subject: Subject, paper: list[PaperExchange]) -> float:
    largest = subject.settings.blinding.largest_preference
    truth = _sole_likers(csc_array(subject.all_preferences))
    tied = []
    for seen in paper:
        degrees = seen.slots - guesses.guess_mask(seen.slots, seen.similarities)
        named = guesses.sole_likers(degrees, seen.similarities, largest)
        tied.append(np.count_nonzero((named >= 0) & (named == truth)))
    return float(np.mean(tied))


def _items_tied(subject: Subject, played: Exchanges) -> float:
    largest = subject.settings.blinding.largest_preference
    truth = _sole_likers(subject.preferences)
    tied = []
    for weights, slots, shuffle in zip(subject.weights, played.slots, played.shuffles, strict=True):
        named = guesses.sole_likers(slots, weights, largest)
        tied.append(np.count_nonzero((named >= 0) & (shuffle != DUMMY) & (named == truth[shuffle])))
    return float(np.mean(tied))


def _sole_likers(preferences: csc_array) -> np.ndarray:
    first = preferences.indices[preferences.indptr[:-1]]
    return np.where(np.diff(preferences.indptr) == 1, first, -1)


def _community_taste(subject: Subject, played: Exchanges) -> Finding:
    """Real likes, unlike coin flips, run in circles of friends, and a circle shows in the sums."""
    top_item = subject.preferences[:, [0]].toarray()[:, 0]

    def auc(weights: np.ndarray, degrees: np.ndarray) -> float | None:
        if top_item.all():
            return None
        return float(roc_auc_score(top_item > 0, guesses.likers_by_regression(weights, degrees)))

    return Finding(
        "community_taste",
        "Community taste: the top item's real likers (AUC), from as many, knowing no ratings",
        auc(subject.similarities, subject.similarities @ top_item),
        auc(subject.weights, played.slots.max(axis=1)),
    )


def _mean_aucs(
    subject: Subject, played: Exchanges, exchanges: int, plantings: int, rng: np.random.Generator
) -> dict[str, float]:
    aucs = defaultdict(list)
    for _ in range(plantings):
        targets = rng.permutation(len(subject.weights))[:exchanges]
        for case, auc in _find_planted_likes(subject, played, targets, rng).items():
            aucs[case].append(auc)
    return {case: float(np.mean(values)) for case, values in aucs.items()}


def _find_planted_likes(
    subject: Subject, played: Exchanges, targets: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """Replaces some members' likes of the top item with coin flips, which no taste predicts."""
    blinding, preferences = subject.settings.blinding, subject.preferences
    planted = rng.permutation(np.flatnonzero(subject.eligible.any(axis=0)))[:PLANTED_LIKES]
    flips = np.zeros(len(planted), dtype=np.int64)
    while flips.min() == flips.max():
        flips = rng.integers(2, size=len(planted))

    weights, similarities = subject.weights[targets], subject.similarities[targets]
    real_likes = preferences[:, [0]].toarray()[:, 0]
    likes = real_likes.copy()
    likes[planted] = flips * blinding.largest_preference
    # The blinding does not depend on the data, so only the top item's slot would have differed.
    slots = played.slots[targets]
    slots[played.shuffles[targets] == 0] += weights @ (likes - real_likes)

    gains = weights[:, planted] * blinding.largest_preference
    known = np.zeros_like(slots)
    known[:, : preferences.shape[1]] = weights @ preferences
    known[:, 0] = weights @ likes - gains @ flips
    scale = float(blinding.noise_scale)
    # Algorithm 2 keeps each item in one place and its mask can be read off, so its degrees are
    # exact. In ours, the highest slot is the best guess at the top item.
    paper_gains, paper_degrees = similarities[:, planted], similarities @ likes
    scores = {
        "paper_none": guesses.likers_by_regression(similarities, paper_degrees)[planted],
        "paper_others": guesses.likes_from_sums(paper_gains, paper_gains @ flips),
        "none": guesses.likers_by_regression(weights, slots.max(axis=1))[planted],
        "others": guesses.likes_from_slots(gains, known, slots, scale, rng),
        "noiseless": guesses.likes_from_slots(gains, known, slots - played.noise[targets], 0, rng),
    }
    return {case: float(roc_auc_score(flips, score)) for case, score in scores.items()}
