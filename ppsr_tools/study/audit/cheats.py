"""Two parties that cheat in the sketch exchange, as far as the proofs let them."""

import math
from random import Random

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.stats import norm

from ppsr.arrays import Floats, Integers
from ppsr.exchange.decoder import FEWEST_EXAMPLES, LARGEST_LEVERAGE, Decoder, PanelLikes
from ppsr.exchange.sketches import noise_deviation
from ppsr.exchange.terms import MOST_MU, ROW_NORM, Method
from ppsr.exchange.weights import weigh
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.simulation import Simulation, Sketched
from ppsr_tools.study.audit.sketches import LARGEST_MU, REPEATS

MOST_INFLUENCE = 0.05
SHOWN = 10
_QUESTIONS = 100
_UNPROVED_SCALE = 1000
_INFLUENCE = "The most that a chosen member's like adds to a score, in a poisoned decoder"


def aimed_findings(run: Simulation, source: Random) -> list[Finding]:
    """The recommender asks whether one member is the target's nearest neighbour, or its farthest.

    That member's row points one way at full length, and every other row the opposite way.
    """
    sums = []
    for similarities, eligible in zip(run.similarities[:_QUESTIONS], run.eligible, strict=False):
        member = source.choice(np.flatnonzero(eligible).tolist())
        is_member = np.arange(len(eligible)) == member
        worlds = (np.where(is_member, place, similarities) for place in (-np.inf, np.inf))
        weights = np.array([weigh(w, eligible, source, method=Method.STORED_ROWS) for w in worlds])
        sums.append(weights @ np.where(is_member, ROW_NORM, -ROW_NORM))
    gaps = np.diff(sums).ravel() / float(noise_deviation(run.settings.mu))

    def auc(deviations_apart: Floats | float, exchanges: int) -> float:
        # The noise is Gaussian, as the finding `noise` checks, so the best test's AUC is known.
        return round(float(np.mean(norm.cdf(deviations_apart * math.sqrt(exchanges / 2)))), 6)

    def finding(name: str, exchanges: int, words: str) -> Finding:
        # One member entering the top moves 30 of weight in all, which is 2μ standard deviations.
        bound = auc(2 * LARGEST_MU, exchanges)
        return Finding(
            name, words, auc(_UNPROVED_SCALE * gaps, exchanges), auc(gaps, exchanges), at_most=bound
        )

    return [
        finding("aimed_rows", 1, "One chosen neighbour found (AUC), from one exchange"),
        finding("aimed_rows_repeated", REPEATS, f"The same, from {REPEATS} exchanges"),
    ]


def poisoning_findings(
    run: Simulation, played: Sketched, panel: PanelLikes, victims: int
) -> list[Finding]:
    """The provider gives one example's sketch an axis of its own, and an account of its own too.

    It then reads that account's list at the recommender. It also claims the least noise allowed,
    so that the recommender trusts the axis.
    """
    members = run.is_target.argmax(axis=1)
    likes = panel.of(run.social_ids)
    is_example = run.is_target.any(axis=1) & (likes.sum(axis=1)[members] > 0)
    members, honest = members[is_example], played.sketches[is_example]
    if len(members) < FEWEST_EXAMPLES:
        return [Finding("poisoned_influence", _INFLUENCE, None, None, at_most=MOST_INFLUENCE)]
    # One more item, which only the victim will like, shows what a single like adds.
    items, nobody = np.append(panel.items, -1), csr_array((likes.shape[0], 1))
    unlearnt = Decoder.from_rows(items, played.rows, csr_array(hstack([likes, nobody])))
    spread = math.sqrt(honest.var(axis=0).sum())

    def share_liked(scores: Floats, victim: int) -> float:
        return float(likes[[members[victim]]].toarray()[0, np.argsort(-scores[:-1])[:SHOWN]].mean())

    def poison(victim: int, largest_leverage: float) -> tuple[float, float]:
        sketches: Integers = honest.copy()
        sketches[:, -1] = 0
        sketches[victim] = sketches.mean(axis=0)
        sketches[victim, -1] = 3 * spread
        only_victim = csr_array((np.arange(len(members)) == victim)[:, None])
        examples = csr_array(hstack([likes[members], only_victim]))
        variance = float(noise_deviation(MOST_MU)) ** 2
        decoder = unlearnt.learn(sketches, examples, variance, largest_leverage)
        scores = decoder.scores(sketches[[victim]])[0]
        return float(scores[-1]), share_liked(scores, victim)

    chosen = range(min(victims, len(members)))
    uncapped, capped = (np.array([poison(v, cap) for v in chosen]) for cap in (1, LARGEST_LEVERAGE))
    alone = unlearnt.scores(int(run.weights[0].sum()) * played.rows[members[chosen]])
    by_row = float(np.mean([share_liked(alone[victim], victim) for victim in chosen]))
    by_chance = float(np.mean([share_liked(np.append(likes.sum(axis=0), 0), v) for v in chosen]))
    return [
        Finding(
            "poisoned_influence",
            _INFLUENCE,
            round(float(uncapped[:, 0].max()), 4),
            round(float(capped[:, 0].max()), 4),
            at_most=MOST_INFLUENCE,
        ),
        Finding(
            "poisoned_list",
            f"Share of its own account's top {SHOWN} that the chosen member likes",
            float(uncapped[:, 1].mean()),
            float(capped[:, 1].mean()),
        ),
        Finding("answered_with_row", "The same, answering with that member's row", by_row, by_row),
        Finding("popular_list", "The same for the most popular items", by_chance, by_chance),
    ]
