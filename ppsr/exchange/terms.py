"""The numbers that both parties agree on, and the error for breaking them."""

LARGEST_WEIGHT = 15
NEIGHBOURS = 200
WEIGHT_BUDGET = LARGEST_WEIGHT * NEIGHBOURS
LIST_LENGTH = 20
SLOT_BITS = 16
LARGEST_SLOT_VALUE = 2**SLOT_BITS - 1
MIN_KEY_BITS = 2048
MAX_KEY_BITS = 4096


class ExchangeError(ValueError):
    """Bad input from the other party, or impossible parameters.

    The message never holds a secret value, so it is safe to log and to send back.
    """
