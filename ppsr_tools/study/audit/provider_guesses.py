"""A curious provider's estimators. They take only what it chose, decrypted, or is said to know."""

import numpy as np
from scipy.special import expit

_MASKS_TRIED = 20
_RIDGE = 0.1
_MATCHING_ROUNDS = 30
# A sharper likelihood than this would freeze the sampler.
_LEAST_NOISE_SCALE = 2.0
_CHAINS, _WARM_UP, _SWEEPS = 16, 5, 25


def guess_mask(slots: np.ndarray, weights: np.ndarray) -> int:
    """The lowest slot holds 0 or one small weight. The right reading explains the most slots."""
    masks = slots.min() - np.unique(np.append(weights, 0))[:_MASKS_TRIED]
    values = np.unique(slots)
    return int(max(masks, key=lambda mask: np.isin(weights + mask, values).sum()))


def sole_likers(degrees: np.ndarray, weights: np.ndarray, largest_preference: int) -> np.ndarray:
    """For each slot, the one member whose like would give exactly its degree, or -1."""
    products = np.outer(np.arange(1, largest_preference + 1), weights).ravel()
    values, first, counts = np.unique(products, return_index=True, return_counts=True)
    nearest = np.searchsorted(values, degrees).clip(max=len(values) - 1)
    is_telling = (values[nearest] == degrees) & (counts[nearest] == 1) & (degrees > 0)
    return np.where(is_telling, first[nearest] % len(weights), -1)


def likers_by_regression(weights: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Scores each member by how one item's degree follows their weight across exchanges."""
    centred = weights - weights.mean(axis=0)
    kernel = centred @ centred.T
    kernel += (_RIDGE * kernel.diagonal().mean() or 1) * np.eye(len(kernel))
    return np.linalg.solve(kernel, degrees - degrees.mean()) @ centred


def likes_from_sums(gains: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Scores unknown likes from their exact total in each exchange.

    `gains` is exchanges × members: what each one's like would add to the item's degree.
    """
    return np.linalg.lstsq(gains, sums - gains.sum(axis=1) / 2)[0]


def likes_from_slots(
    gains: np.ndarray,
    known: np.ndarray,
    slots: np.ndarray,
    noise_scale: float,
    rng: np.random.Generator,
) -> np.ndarray:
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


def _leftover(slots: np.ndarray, others: np.ndarray) -> int | None:
    """Without noise, the other degrees are all among the slots, and one slot is left."""
    extra = int(slots.sum() - others.sum())
    return extra if np.array_equal(np.sort(slots), np.sort(np.append(others, extra))) else None


def _log_likelihoods(
    totals: np.ndarray, gains: np.ndarray, known: np.ndarray, slots: np.ndarray, scale: float
) -> np.ndarray:
    """How well each total of the unknown likes fits one exchange.

    Sinkhorn's scaling matches items to slots softly, one to one. The item in question is then
    likely to be in a slot that is near its degree and that the other items claim the least.
    """
    values, slots_at = np.unique(slots, return_counts=True)
    others, items_at = np.unique(known[1:], return_counts=True)

    def nearness(degrees: np.ndarray) -> np.ndarray:
        return np.exp(-np.abs(degrees[:, None] - values) / scale) + 1e-12

    fits, other_fits = nearness(known[0] + totals), nearness(others)
    prior = np.exp(-((totals - gains.sum() / 2) ** 2) / (gains @ gains / 2 + 1))
    expected_fit = prior @ fits
    free = np.ones(len(values))
    for _ in range(_MATCHING_ROUNDS):
        claimed = items_at / (other_fits @ free) @ other_fits
        free = slots_at / (claimed + expected_fit / (expected_fit @ free))
    return np.log(fits @ (slots_at / (claimed + 1e-100)))


def _posterior(gains: np.ndarray, evidence: np.ndarray, rng: np.random.Generator) -> np.ndarray:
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
