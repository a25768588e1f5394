"""The numbers that both parties agree on, and the error for breaking them."""

from enum import StrEnum

LARGEST_WEIGHT = 15
NEIGHBOURS = 200
WEIGHT_BUDGET = LARGEST_WEIGHT * NEIGHBOURS
LIST_LENGTH = 20
SLOT_BITS = 16
LARGEST_SLOT_VALUE = 2**SLOT_BITS - 1
# A mask is 40 bits longer than the largest degree of binary preferences, and a stored row's slot
# has one more bit for the carry.
MASK_BITS = 52
ROW_SLOT_BITS = MASK_BITS + 1
MIN_KEY_BITS = 2048
MAX_KEY_BITS = 4096


class Method(StrEnum):
    """How the recommender comes by the encrypted degrees."""

    DIRECT = "direct"
    STORED_ROWS = "stored_rows"


class ExchangeError(ValueError):
    """Bad input from the other party, or impossible parameters.

    The message never holds a secret value, so it is safe to log and to send back.
    """
