"""What a provider that is curious can learn about who likes what, in the direct method."""

from collections import defaultdict

import numpy as np
from scipy.sparse import csc_array
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from ppsr.arrays import Floats, Integers, Positions
from ppsr.exchange.blinding import DUMMY
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.simulation import Effort, Exchanges, PaperExchange, Simulation

PLANTED_LIKES = 50
PLANTED_EXCHANGES = 100
MOST_AUC_KNOWING_NONE = 0.56
MOST_AUC_KNOWING_OTHERS = 0.75


def provider_findings(
    run: Simulation,
    played: Exchanges,
    paper: list[PaperExchange],
    effort: Effort,
    rng: np.random.Generator,
) -> list[Finding]:
    everyone = len(run.weights)
    count = min(PLANTED_EXCHANGES, everyone)
    some = _mean_aucs(run, played, count, effort.plantings, rng)
    every = _mean_aucs(run, played, everyone, effort.plantings_for_every_target, rng)
    few, many = f"{count} exchanges", f"{everyone:,} exchanges, one for each target"
    return [
        Finding(
            "items_tied",
            "Items tied to their only liker, in one exchange",
            _items_tied_in_paper(run, paper),
            _items_tied(run, played),
        ),
        Finding(
            "likes_knowing_none",
            f"Planted likes (AUC), knowing no ratings, {few}",
            some["paper_none"],
            some["none"],
            at_most=MOST_AUC_KNOWING_NONE,
            enough_data=run.can_be_judged,
        ),
        Finding(
            "likes_knowing_others",
            f"Planted likes (AUC), knowing all other ratings, {few}",
            some["paper_others"],
            some["others"],
            at_most=MOST_AUC_KNOWING_OTHERS,
            enough_data=run.can_be_judged,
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
        _community_taste(run, played),
    ]


def _items_tied_in_paper(run: Simulation, paper: list[PaperExchange]) -> float:
    largest = run.settings.blinding.largest_preference
    truth = _sole_likers(csc_array(run.all_preferences))
    tied = []
    for seen in paper:
        degrees = seen.slots - guess_mask(seen.slots, seen.similarities)
        named = sole_likers(degrees, seen.similarities, largest)
        tied.append(np.count_nonzero((named >= 0) & (named == truth)))
    return float(np.mean(tied))


def _items_tied(run: Simulation, played: Exchanges) -> float:
    largest = run.settings.blinding.largest_preference
    truth = _sole_likers(run.preferences)
    tied = []
    for weights, slots, shuffle in zip(run.weights, played.slots, played.shuffles, strict=True):
        named = sole_likers(slots, weights, largest)
        tied.append(np.count_nonzero((named >= 0) & (shuffle != DUMMY) & (named == truth[shuffle])))
    return float(np.mean(tied))


def _sole_likers(preferences: csc_array) -> Positions:
    first = preferences.indices[preferences.indptr[:-1]]
    return np.where(np.diff(preferences.indptr) == 1, first, -1)


def _community_taste(run: Simulation, played: Exchanges) -> Finding:
    """Real likes, unlike coin flips, run in circles of friends, and a circle shows in the sums."""
    top_item = run.preferences[:, [0]].toarray()[:, 0]

    def auc(weights: Integers | Floats, degrees: Integers) -> float | None:
        if top_item.all():
            return None
        return float(roc_auc_score(top_item > 0, likers_by_regression(weights, degrees)))

    return Finding(
        "community_taste",
        "Community taste: the top item's real likers (AUC), from as many, knowing no ratings",
        auc(run.similarities, run.similarities @ top_item),
        auc(run.weights, played.slots.max(axis=1)),
    )


def _mean_aucs(
    run: Simulation, played: Exchanges, exchanges: int, plantings: int, rng: np.random.Generator
) -> dict[str, float]:
    aucs = defaultdict(list)
    for _ in range(plantings):
        targets = rng.permutation(len(run.weights))[:exchanges]
        for case, auc in _find_planted_likes(run, played, targets, rng).items():
            aucs[case].append(auc)
    return {case: float(np.mean(values)) for case, values in aucs.items()}


def _find_planted_likes(
    run: Simulation, played: Exchanges, targets: Positions, rng: np.random.Generator
) -> dict[str, float]:
    """Replaces some members' likes of the top item with coin flips, which no taste predicts."""
    blinding, preferences = run.settings.blinding, run.preferences
    planted = rng.permutation(np.flatnonzero(run.eligible.any(axis=0)))[:PLANTED_LIKES]
    flips = np.zeros(len(planted), dtype=np.int64)
    while flips.min() == flips.max():
        flips = rng.integers(2, size=len(planted))

    weights, similarities = run.weights[targets], run.similarities[targets]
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
        "paper_none": likers_by_regression(similarities, paper_degrees)[planted],
        "paper_others": likes_from_sums(paper_gains, paper_gains @ flips),
        "none": likers_by_regression(weights, slots.max(axis=1))[planted],
        "others": likes_from_slots(gains, known, slots, scale, rng),
        "noiseless": likes_from_slots(gains, known, slots - played.noise[targets], 0, rng),
    }
    return {case: float(roc_auc_score(flips, score)) for case, score in scores.items()}


_MASKS_TRIED = 20
_RIDGE = 0.1
_MATCHING_ROUNDS = 30
# A sharper likelihood than this would freeze the sampler.
_LEAST_NOISE_SCALE = 2.0
_CHAINS, _WARM_UP, _SWEEPS = 16, 5, 25


def guess_mask(slots: Integers, weights: Integers) -> int:
    """The lowest slot holds 0 or one small weight. The right reading explains the most slots."""
    masks = slots.min() - np.unique(np.append(weights, 0))[:_MASKS_TRIED]
    values = np.unique(slots)
    return int(max(masks, key=lambda mask: np.isin(weights + mask, values).sum()))


def sole_likers(degrees: Integers, weights: Integers, largest_preference: int) -> Positions:
    """For each slot, the one member whose like would give exactly its degree, or -1."""
    products = np.outer(np.arange(1, largest_preference + 1), weights).ravel()
    values, first, counts = np.unique(products, return_index=True, return_counts=True)
    nearest = np.searchsorted(values, degrees).clip(max=len(values) - 1)
    is_telling = (values[nearest] == degrees) & (counts[nearest] == 1) & (degrees > 0)
    return np.where(is_telling, first[nearest] % len(weights), -1)


def likers_by_regression(weights: Integers | Floats, degrees: Integers | Floats) -> Floats:
    """Scores each member by how one item's degree follows their weight across exchanges."""
    centred = weights - weights.mean(axis=0)
    kernel = centred @ centred.T
    kernel += (_RIDGE * kernel.diagonal().mean() or 1) * np.eye(len(kernel))
    return np.asarray(np.linalg.solve(kernel, degrees - degrees.mean()) @ centred)


def likes_from_sums(gains: Integers | Floats, sums: Integers | Floats) -> Floats:
    """Scores unknown likes from their exact total in each exchange.

    `gains` is exchanges × members: what each one's like would add to the item's degree.
    """
    return np.asarray(np.linalg.lstsq(gains, sums - gains.sum(axis=1) / 2)[0])


def likes_from_slots(
    gains: Integers,
    known: Integers,
    slots: Integers,
    noise_scale: float,
    rng: np.random.Generator,
) -> Floats:
    """Scores unknown likes of the first item, from shuffled slots and every other preference.

    `known` has the shape of `slots`: the degrees in their own order, without the unknown likes.
    """
    leftovers = [_leftover(row, others) for row, others in zip(slots, known[:, 1:], strict=True)]
    if None not in leftovers:
        return likes_from_sums(gains, np.array(leftovers) - known[:, 0])
    totals = np.arange(gains.sum(axis=1).max() + 1)
    scale = max(noise_scale, _LEAST_NOISE_SCALE)
    evidence = [
        _log_likelihoods(totals, *exchange, scale)
        for exchange in zip(gains, known, slots, strict=True)
    ]
    return _posterior(gains, np.array(evidence), rng)


def _leftover(slots: Integers, others: Integers) -> int | None:
    """Without noise, the other degrees are all among the slots, and one slot is left."""
    extra = int(slots.sum() - others.sum())
    return extra if np.array_equal(np.sort(slots), np.sort(np.append(others, extra))) else None


def _log_likelihoods(
    totals: Integers, gains: Integers, known: Integers, slots: Integers, scale: float
) -> Floats:
    """How well each total of the unknown likes fits one exchange.

    Sinkhorn's scaling matches items to slots softly, one to one. The item in question is then
    likely to be in a slot that is near its degree and that the other items claim the least.
    """
    values, slots_at = np.unique(slots, return_counts=True)
    others, items_at = np.unique(known[1:], return_counts=True)

    def nearness(degrees: Integers) -> Floats:
        return np.asarray(np.exp(-np.abs(degrees[:, None] - values) / scale) + 1e-12)

    fits, other_fits = nearness(known[0] + totals), nearness(others)
    prior = np.exp(-((totals - gains.sum() / 2) ** 2) / (gains @ gains / 2 + 1))
    expected_fit = prior @ fits
    free = np.ones(len(values))
    for _ in range(_MATCHING_ROUNDS):
        claimed = items_at / (other_fits @ free) @ other_fits
        free = slots_at / (claimed + expected_fit / (expected_fit @ free))
    return np.asarray(np.log(fits @ (slots_at / (claimed + 1e-100))))


def _posterior(gains: Integers, evidence: Floats, rng: np.random.Generator) -> Floats:
    """Each like's probability, by Gibbs sampling. `evidence` is exchanges × totals."""
    likes = rng.integers(2, size=(gains.shape[1], _CHAINS, 1))
    totals = likes[:, :, 0].T @ gains.T
    chances = np.zeros(gains.shape[1])
    for sweep in range(-_WARM_UP, _SWEEPS):
        for member, column in enumerate(gains.T):
            rows = np.flatnonzero(column)
            gain = column[rows]
            without = totals[:, rows] - likes[member] * gain
            chance = expit((evidence[rows, without + gain] - evidence[rows, without]).sum(axis=1))
            likes[member, :, 0] = rng.random(_CHAINS) < chance
            totals[:, rows] = without + likes[member] * gain
            chances[member] += chance.mean() * (sweep >= 0)
    return chances / _SWEEPS
