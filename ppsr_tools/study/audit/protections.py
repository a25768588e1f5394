"""Whether each protection of the direct method is in force. These hold at any size.

The bars are the audit's own, so that weakening a default of the product does not move them.
"""

import math

import numpy as np

from ppsr.arrays import Integers, Positions
from ppsr.exchange.blinding import DUMMY
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.simulation import Exchanges, PaperExchange, Simulation

LARGEST_EPSILON = 2
LONGEST_LIST = 20
FEWEST_LIKES = 5
# A sound exchange falls this many standard errors short about once in a billion audits.
STANDARD_ERRORS = 6


def protection_findings(
    run: Simulation, played: Exchanges, paper: list[PaperExchange]
) -> list[Finding]:
    everything = run.all_preferences
    return [
        _noise(run, played, paper),
        _shuffle(played),
        Finding(
            "list_length",
            "Items ranked for the recommender",
            len(paper[0].ranking),
            max(map(len, played.lists)),
            at_most=LONGEST_LIST,
        ),
        Finding(
            "fewest_likes",
            "Fewest members who like an item in the exchange",
            int((everything > 0).sum(axis=0).min()),
            int((run.preferences > 0).sum(axis=0).min()),
            at_least=FEWEST_LIKES,
        ),
    ]


def added_noise(slots: Integers, shuffles: Positions, degrees: Integers) -> Integers:
    """What really separates each slot from its degree, whatever the recommender meant to add."""
    return slots - np.where(shuffles == DUMMY, 0, np.take_along_axis(degrees, shuffles, axis=1))


def _noise(run: Simulation, played: Exchanges, paper: list[PaperExchange]) -> Finding:
    noise = added_noise(played.slots, played.shuffles, run.weights @ run.preferences)
    largest_step = run.weights.max() * run.preferences.max()
    masks = np.array([s.slots - s.similarities @ run.all_preferences for s in paper[:2]])
    # Laplace noise has a standard deviation of √2 scales, and a kurtosis of 6.
    error = math.sqrt(5 / 4 / noise.size)
    return Finding(
        "noise",
        "Fresh noise: its standard deviation ÷ the most that one like adds (√2 ÷ ε)",
        fresh_spread(masks) / float(paper[0].similarities.max() or 1),
        fresh_spread(noise) / float(largest_step),
        at_least=math.sqrt(2) / LARGEST_EPSILON * (0.99 - STANDARD_ERRORS * error),
        enough_data=min(noise.shape) >= 10,
    )


def fresh_spread(noise: Integers) -> float:
    """Differences cancel what is shared by an exchange's slots, or kept between exchanges."""
    differences = np.diff(np.diff(noise, axis=0), axis=1)
    return float(differences.std() / 2) if differences.size else 0


def _shuffle(played: Exchanges) -> Finding:
    earlier, later = played.shuffles[:-1], played.shuffles[1:]
    stayed = (earlier == later)[later != DUMMY]
    chance = 1 / later.shape[1]
    return Finding(
        "shuffle",
        "Share of items in the same slot as in the exchange before",
        # Algorithm 2 has no shuffle.
        1.0,
        float(stayed.mean()),
        at_most=chance + 0.01 + STANDARD_ERRORS * math.sqrt(chance / stayed.size),
        enough_data=stayed.size >= 100 and chance <= 0.1,
    )
