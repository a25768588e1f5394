"""A recommender that cheats in the sketch exchange, as far as the proofs let it."""

import math
from random import Random

import numpy as np
from scipy.stats import norm

from ppsr.arrays import Floats
from ppsr.exchange.sketches import noise_deviation
from ppsr.exchange.terms import ROW_NORM, Method
from ppsr.exchange.weights import weigh
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.simulation import Simulation
from ppsr_tools.study.audit.sketches import LARGEST_MU, REPEATS

_QUESTIONS = 100
_UNPROVED_SCALE = 1000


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
