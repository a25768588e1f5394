"""The numbers that both parties agree on, and the error for breaking them."""

from enum import StrEnum

LARGEST_WEIGHT = 15
NEIGHBOURS = 200
WEIGHT_BUDGET = LARGEST_WEIGHT * NEIGHBOURS
LIST_LENGTH = 20
SLOT_BITS = 16
LARGEST_SLOT_VALUE = 2**SLOT_BITS - 1
# A stored row is this many integers, whose Euclidean length is at most `ROW_NORM`.
SKETCH_LENGTH = 32
ROW_NORM = 256
# The range of μ, by which a provider divides its noise.
LEAST_MU, MOST_MU = 0.01, 10.0
MIN_KEY_BITS = 2048
MAX_KEY_BITS = 4096


class Method(StrEnum):
    """The PPSR paper's own protocol, hardened, or the sketch exchange."""

    DIRECT = "direct"
    STORED_ROWS = "stored_rows"


class ExchangeError(ValueError):
    """Bad input from the other party, or impossible parameters.

    The message never holds a secret value, so it is safe to log and to send back.
    """
