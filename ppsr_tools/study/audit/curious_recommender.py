"""What a recommender that follows the protocol can learn about a target's circle."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np
from scipy.stats import spearmanr
from sklearn.preprocessing import scale

from ppsr.exchange.blinding import DUMMY
from ppsr.exchange.provider_side import best_positions
from ppsr.exchange.recommender_side import unshuffle
from ppsr_tools.study.audit.paper import PaperExchange
from ppsr_tools.study.audit.recommender_guesses import ListFitter, Lists, fit_ranking, shared_taste
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.subject import Effort, Exchanges, Subject

NAMED = 5
NEAREST = 20
LONG_LIST = 50
REPEATS = 10
MOST_FRIEND_PRECISION = 0.13
FEWEST_TARGETS_WITH_FRIENDS = 100


def recommender_findings(
    subject: Subject, played: Exchanges, paper: list[PaperExchange], effort: Effort, source: Random
) -> list[Finding]:
    """`played` has an exchange for every target, and `paper` one for each of the first few."""
    fitter = ListFitter(subject.preferences, subject.settings.blinding, source)
    candidates = subject.preferences.shape[1]

    def fit(*repeats: Exchanges) -> np.ndarray:
        return fitter.fit(_as_seen(repeats, candidates))

    sampled = subject.weights[: effort.sampled_targets]
    from_ranking = np.array([fit_ranking(subject.all_preferences, seen.ranking) for seen in paper])
    from_list = fit(played)
    from_long_list = fit(_lengthened(played))
    from_repeats = fit(*(subject.play(sampled, source) for _ in range(REPEATS)))
    from_taste = shared_taste(subject.preferences, subject.is_target.argmax(axis=1))
    from_both = scale(from_list.astype(float), axis=1) + scale(from_taste, axis=1)

    def precision(truth: np.ndarray, scores: np.ndarray) -> float | None:
        return _precision(truth, scores, subject.is_target)

    friends, nearest = subject.friends, _nearest(subject.similarities)
    has_feedback = subject.is_target.any(axis=1, keepdims=True)
    friends_by_taste = precision(friends & has_feedback, from_taste)
    neighbours_by_taste = precision(nearest & has_feedback, from_taste)
    with_friends = int(friends.any(axis=1).sum())
    return [
        Finding(
            "similarity_order",
            "Order of the similarities (Spearman), from one exchange",
            _correlation(subject, from_ranking),
            _correlation(subject, from_list[: len(paper)]),
        ),
        Finding(
            "friends",
            f"Friends named (precision@{NAMED}), from one exchange",
            precision(friends, from_ranking),
            precision(friends, from_list),
            # Where friends are that easy to guess anyway, the exchange is not what reveals them.
            at_most=max(MOST_FRIEND_PRECISION, friends_by_taste or 0),
            enough_data=subject.can_be_judged and with_friends >= FEWEST_TARGETS_WITH_FRIENDS,
        ),
        Finding(
            "friends_long_list",
            f"The same, were the list {LONG_LIST} long",
            None,
            precision(friends, from_long_list),
        ),
        Finding(
            "friends_repeated",
            f"The same, from {REPEATS} exchanges for one target",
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
            precision(nearest, from_list),
        ),
        Finding(
            "neighbours_repeated",
            f"The same, from {REPEATS} exchanges for one target",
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


def _nearest(similarities: np.ndarray) -> np.ndarray:
    least = np.sort(similarities)[:, -NEAREST:][:, :1]
    return (similarities >= least) & (similarities > 0)


def _precision(truth: np.ndarray, scores: np.ndarray, is_target: np.ndarray) -> float | None:
    """Over those of the scored targets for whom there is anyone to name."""
    truth, is_target = truth[: len(scores)], is_target[: len(scores)]
    named = np.argpartition(np.where(is_target, np.inf, -scores), NAMED)[:, :NAMED]
    hits = np.take_along_axis(truth, named, axis=1)[truth.any(axis=1)]
    return float(hits.mean()) if hits.size else None


def _correlation(subject: Subject, scores: np.ndarray) -> float | None:
    rows = zip(subject.similarities, scores, subject.eligible, strict=False)
    pairs = [(truth[eligible], guess[eligible]) for truth, guess, eligible in rows]
    found = [spearmanr(*pair).statistic for pair in pairs if all(map(np.ptp, pair))]
    return float(np.mean(found)) if found else None
