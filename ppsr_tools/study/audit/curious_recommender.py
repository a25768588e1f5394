"""What a recommender that follows the protocol can learn about a target's circle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.preprocessing import normalize, scale

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.exchange.blinding import DUMMY, BlindingConfig
from ppsr.exchange.provider_side import best_positions
from ppsr.exchange.recommender_side import unshuffle
from ppsr.exchange.terms import LARGEST_WEIGHT, Method
from ppsr.exchange.weights import weigh
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.simulation import Effort, Exchanges, PaperExchange, Simulation

NAMED = 5
NEAREST = 20
LONG_LIST = 50
REPEATS = 10
MOST_FRIEND_PRECISION = 0.13
FEWEST_TARGETS_WITH_FRIENDS = 100


@dataclass(frozen=True)
class Lists:
    """What the recommender holds after its exchanges: repeats × targets × candidates."""

    is_listed: Mask
    # From 0. A candidate that is not listed has the place just past the list's end.
    places: Integers
    noise: Floats


def recommender_findings(
    run: Simulation, played: Exchanges, paper: list[PaperExchange], effort: Effort, source: Random
) -> list[Finding]:
    """`played` has an exchange for every target, and `paper` one for each of the first few."""
    fitter = ListFitter(run.preferences, run.settings.blinding, source)
    candidates = run.preferences.shape[1]

    def fit(*repeats: Exchanges) -> Floats:
        return fitter.fit(_as_seen(repeats, candidates))

    sampled = run.weights[: effort.sampled_targets]
    from_list = fit(played)
    from_repeats = fit(*(run.play(sampled, source) for _ in range(REPEATS)))
    from_taste = shared_taste(run.preferences, run.is_target.argmax(axis=1))
    from_both = scale(from_list.astype(float), axis=1) + scale(from_taste, axis=1)
    return [
        *findings_from(run, paper, from_list, (REPEATS, from_repeats), from_taste, from_both),
        Finding(
            "friends_long_list",
            f"Friends named from one exchange, were the list {LONG_LIST} long",
            None,
            _precision(run.friends, fit(_lengthened(played)), run.is_target),
        ),
    ]


def findings_from(
    run: Simulation,
    paper: list[PaperExchange],
    from_one: Floats,
    repeated: tuple[int, Floats],
    from_taste: Floats,
    from_both: Floats,
) -> list[Finding]:
    """Judges guesses at the weights, each targets × members, by the people whom they name."""
    from_ranking = np.array([fit_ranking(run.all_preferences, seen.ranking) for seen in paper])
    repeats, from_repeats = repeated

    def precision(truth: Mask, scores: Floats) -> float | None:
        return _precision(truth, scores, run.is_target)

    friends, nearest = run.friends, _nearest(run.similarities)
    has_feedback = run.is_target.any(axis=1, keepdims=True)
    friends_by_taste = precision(friends & has_feedback, from_taste)
    neighbours_by_taste = precision(nearest & has_feedback, from_taste)
    with_friends = int(friends.any(axis=1).sum())
    return [
        Finding(
            "similarity_order",
            "Order of the similarities (Spearman), from one exchange",
            _correlation(run, from_ranking),
            _correlation(run, from_one[: len(paper)]),
        ),
        Finding(
            "friends",
            f"Friends named (precision@{NAMED}), from one exchange",
            precision(friends, from_ranking),
            precision(friends, from_one),
            # Where friends are that easy to guess anyway, the exchange is not what reveals them.
            at_most=max(MOST_FRIEND_PRECISION, friends_by_taste or 0),
            enough_data=run.can_be_judged and with_friends >= FEWEST_TARGETS_WITH_FRIENDS,
        ),
        Finding(
            "friends_repeated",
            f"The same, from {repeats} exchanges for one target",
            precision(friends, from_ranking),
            precision(friends, from_repeats),
        ),
        Finding(
            "friends_by_taste",
            "The same, from the target's own likes and no exchange",
            friends_by_taste,
            friends_by_taste,
        ),
        Finding(
            "friends_by_list_and_taste",
            "The same, from the target's own likes and one exchange",
            None,
            precision(friends & has_feedback, from_both),
        ),
        Finding(
            "neighbours",
            f"Nearest {NEAREST} neighbours named (precision@{NAMED}), from one exchange",
            precision(nearest, from_ranking),
            precision(nearest, from_one),
        ),
        Finding(
            "neighbours_repeated",
            f"The same, from {repeats} exchanges for one target",
            precision(nearest, from_ranking),
            precision(nearest, from_repeats),
        ),
        Finding(
            "neighbours_by_taste",
            "The same, from the target's own likes and no exchange",
            neighbours_by_taste,
            neighbours_by_taste,
        ),
    ]


def _as_seen(repeats: Sequence[Exchanges], candidates: int) -> Lists:
    shape = (len(repeats), len(repeats[0].lists), candidates)
    lists = Lists(np.zeros(shape, bool), np.zeros(shape, int), np.zeros(shape, np.float32))
    for repeat, played in enumerate(repeats):
        for target, columns in enumerate(played.lists):
            row, is_real = (repeat, target), played.shuffles[target] != DUMMY
            lists.is_listed[row][columns] = True
            lists.places[row] = len(columns)
            lists.places[row][columns] = range(len(columns))
            lists.noise[row][played.shuffles[target, is_real]] = played.noise[target, is_real]
    return lists


def _lengthened(played: Exchanges) -> Exchanges:
    lists = [
        unshuffle(shuffle.tolist(), best_positions(slots.tolist(), LONG_LIST))
        for shuffle, slots in zip(played.shuffles, played.slots, strict=True)
    ]
    return replace(played, lists=lists)


def _nearest(similarities: Floats) -> Mask:
    least = np.sort(similarities)[:, -NEAREST:][:, :1]
    return (similarities >= least) & (similarities > 0)


def _precision(truth: Mask, scores: Floats, is_target: Mask) -> float | None:
    """Over those of the scored targets for whom there is anyone to name."""
    truth, is_target = truth[: len(scores)], is_target[: len(scores)]
    named = np.argpartition(np.where(is_target, np.inf, -scores), NAMED)[:, :NAMED]
    hits = np.take_along_axis(truth, named, axis=1)[truth.any(axis=1)]
    return float(hits.mean()) if hits.size else None


def _correlation(run: Simulation, scores: Floats) -> float | None:
    rows = zip(run.similarities, scores, run.eligible, strict=False)
    pairs = [(truth[eligible], guess[eligible]) for truth, guess, eligible in rows]
    found = [spearmanr(*pair).statistic for pair in pairs if all(map(np.ptp, pair))]
    return float(np.mean(found)) if found else None


_REHEARSALS = 100
_LIST_STEPS, _MOMENTUM = 40, 0.7
# How far, in units of degree, the fit may miss a list before it bends the weights to it.
_SLACK = 20
_RANKING_STEPS = 60


def shared_taste(preferences: csc_array | csr_array, members: Positions) -> Floats:
    """The cosine between these members' preferences and every member's. It needs no exchange."""
    unit = normalize(csr_array(preferences, dtype=float))
    return np.asarray((unit[members] @ unit.T).toarray())


class ListFitter:
    """Finds the most even weights under which the noisy degrees would have given these lists."""

    def __init__(self, preferences: csc_array, blinding: BlindingConfig, source: Random) -> None:
        self._largest = blinding.largest_preference
        self._preferences = csr_array(preferences / self._largest, dtype=np.float32)
        # A list has no values, so the degree to expect at each place comes from rehearsals on the
        # recommender's own data. Real neighbours are less alike than the members with the closest
        # taste, and more alike than random ones, so it takes half of each.
        rng = np.random.default_rng(source.getrandbits(64))
        members = preferences.shape[0]
        everyone = np.ones(members, dtype=bool)
        tastes = shared_taste(preferences, rng.integers(members, size=_REHEARSALS))
        alike = np.array([weigh(taste, everyone, source, method=Method.DIRECT) for taste in tastes])
        degrees = np.vstack([alike, rng.permuted(alike, axis=1)]) @ self._preferences
        degrees += rng.laplace(0, float(blinding.noise_scale) / self._largest, degrees.shape)
        self._degree_by_place = np.sort(degrees)[:, ::-1].mean(axis=0).astype(np.float32)
        self._total_weight = int(alike[0].sum())

    def fit(self, lists: Lists) -> Floats:
        """Targets × members, higher for those who probably weigh more.

        This is gradient ascent on the dual of a maximum-entropy problem. Each candidate pulls on
        the members who like it, until a listed one has the degree of its place, and no other
        would have made the list.
        """
        preferences = self._preferences
        wanted = self._degree_by_place.take(lists.places, mode="clip")
        wanted -= lists.noise / self._largest
        least_miss = np.where(lists.is_listed, np.inf, 0).astype(np.float32)
        listed_degrees = (wanted * lists.is_listed).max(axis=0)
        even = np.float32(np.log(self._total_weight / LARGEST_WEIGHT / preferences.shape[0]))
        step = self._stable_step(int(lists.places.max()))
        pulls, velocity = np.zeros((2, *wanted.shape[1:]), dtype=np.float32)
        for _ in range(_LIST_STEPS):
            weights = expit(pulls @ preferences.T + even)
            weights *= self._total_weight / weights.sum(axis=1, keepdims=True)
            degrees = weights @ preferences
            miss = np.minimum(wanted - degrees, least_miss).mean(axis=0)
            curvature = np.maximum(degrees, listed_degrees) + _SLACK
            velocity = _MOMENTUM * velocity + step * (miss - _SLACK * pulls) / curvature
            pulls += velocity
        return np.asarray(pulls @ preferences.T)

    def _stable_step(self, list_length: int) -> float:
        """The more of the likely candidates a member likes, the more pulls add up on them."""
        likes = self._preferences[:, : 2 * list_length + 1].sum(axis=1)
        return min(0.2, float(likes.sum() / (likes @ likes)))


def fit_ranking(preferences: csr_array, ranking: Positions) -> Floats:
    """Similarities under which every item's degree would fall in the order of `ranking`.

    Each step hands the current degrees out again in that order, then moves the similarities
    towards them. Items with few likers count the most, since they say the most about each.
    """
    ranked = csr_array(preferences[:, ranking], dtype=float)
    telling = ranked.sum(axis=0) ** -2
    reach = ranked @ telling + 1e-12
    similarities: Floats = ranked @ (telling * np.linspace(1, 0, len(ranking)) ** 2) / reach + 1e-9
    by_item = ranked.T
    for _ in range(_RANKING_STEPS):
        degrees = by_item @ similarities
        similarities *= ranked @ (telling * np.sort(degrees)[::-1] / degrees) / reach
        similarities += 1e-9
    return similarities
