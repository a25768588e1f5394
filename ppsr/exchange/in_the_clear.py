"""Steps 3 to 6 with the same integers and noise but no encryption, to study the exchange quickly.

Only someone who holds both parties' data can do this. No server imports it.
"""

from dataclasses import dataclass
from random import Random

from scipy.sparse import csc_array

from ppsr.arrays import Integers
from ppsr.exchange.blinding import DUMMY, Blinding, BlindingConfig, draw_blinding
from ppsr.exchange.provider_side import best_positions
from ppsr.exchange.recommender_side import best_first, unshuffle
from ppsr.exchange.terms import LIST_LENGTH


@dataclass(frozen=True)
class Transcript:
    # What the recommender chose.
    blinding: Blinding
    # What the provider decrypts.
    slots: list[int]
    # What the recommender learns: columns of the preferences, best first.
    columns: list[int]
    # The same columns, in the order in which it stores them.
    best: list[int]


def exchange_in_the_clear(
    weights: Integers,
    preferences: csc_array,
    config: BlindingConfig,
    source: Random,
    list_length: int = LIST_LENGTH,
) -> Transcript:
    """Equation 17 for one target's weights, blinded and ranked as the parties would."""
    degrees = (weights @ preferences).tolist()
    blinding, offset = draw_blinding(len(degrees), config, source), config.offset
    slots = [
        (0 if column == DUMMY else degrees[column]) + offset + noise
        for column, noise in zip(blinding.shuffle, blinding.noise, strict=True)
    ]
    positions = best_positions(slots, list_length)
    best = best_first(blinding, config.largest_preference, positions)
    return Transcript(blinding, slots, unshuffle(blinding.shuffle, positions), best)
