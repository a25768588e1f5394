"""What feedback earned, and which list it is credited to, for the dashboard and experiments."""

import numpy as np

from ppsr.arrays import Floats, Mask, Positions, Records
from ppsr.feedback import EVENT, PURCHASE, RETURN, FeedbackConfig, cancellations, verdicts

DAY = 86_400
CREDIT_DAYS = 7
# No sum of such amounts, or of their squares, overflows.
LARGEST_AMOUNT = 1e15

# An event, with what it takes to price it and to credit it.
DEED = np.dtype(
    [
        *((name, "f8" if name == "quantity" else EVENT[name]) for name in EVENT.names or ()),
        ("pk", "i8"),
        # Any number that stands for its line of its order, or 0.
        ("line", "i8"),
        # Of one unit, or NaN.
        ("price", "f8"),
        # Any number that all the items of one product share, such as its sizes.
        ("product", "i8"),
        # Any number that stands for the answer that the row cites, or 0.
        ("answer", "i8"),
        # The item of that product which this answer showed, or 0 if it showed none or is unknown.
        ("shown", "i8"),
        # The assignment that this answer was served under, or 0.
        ("assignment", "i8"),
    ]
)


def of_type(deeds: Records, kind: int) -> Mask:
    """The rows of that type, apart from those whose value of 0 counts for nothing."""
    return np.asarray((deeds["type"] == kind) & (deeds["value"] > 0))


def clicks(deeds: Records, config: FeedbackConfig) -> Mask:
    """Any feedback counts as a click, unless it is against its item or takes it back."""
    is_against = verdicts(deeds, config) < 0
    return np.asarray((deeds["value"] > 0) & (deeds["type"] != RETURN) & ~is_against)


def purchases(deeds: Records) -> Mask:
    """One row for each purchase. Of an order's lines for one item, that is the earliest."""
    rows = np.flatnonzero(of_type(deeds, PURCHASE))
    rows = rows[deeds["time"][rows].argsort(kind="stable")]
    _, firsts = np.unique(deeds[["user", "item", "order"]][rows], return_index=True)
    counts = of_type(deeds, PURCHASE) & (deeds["order"] == 0)
    counts[rows[firsts]] = True
    return np.asarray(counts)


def revenue(deeds: Records) -> Floats:
    """For each purchase, what was paid less what was refunded. Every other row has 0.

    A refund is at the return's price, whatever its sign, or else at the purchase's. It belongs to
    the purchase, however late it comes.
    """
    price, quantity = deeds["price"], deeds["quantity"]
    cancelled = cancellations(deeds)
    paid, refunded = price[cancelled["purchase"]], price[cancelled["return"]]
    with np.errstate(over="ignore", invalid="ignore"):
        refunds = (
            np.where(np.isnan(refunded), paid, np.copysign(refunded, paid)) * cancelled["quantity"]
        )
        amounts = price * quantity - np.bincount(cancelled["purchase"], refunds, len(deeds))
    amounts = np.nan_to_num(amounts).clip(-LARGEST_AMOUNT, LARGEST_AMOUNT)
    return np.where(of_type(deeds, PURCHASE), amounts, 0)


def citations(deeds: Records) -> Positions:
    """For each row, the row whose answer it is credited to, or -1 if there is none.

    A row that cites an answer goes by that one. Any other goes by the last that its user cited for
    the product in the CREDIT_DAYS before. The answer must have shown an item of the product.
    """
    user, product, time = deeds["user"], deeds["product"], deeds["time"]
    order = np.lexsort((deeds["pk"], deeds["answer"] == 0, time, product, user))
    cites = deeds["answer"][order] != 0
    latest = np.empty(len(deeds), np.intp)
    latest[order] = order[np.maximum.accumulate(np.where(cites, np.arange(len(deeds)), 0))]
    is_credited = (user[latest] == user) & (product[latest] == product)
    is_credited &= (time - time[latest] <= CREDIT_DAYS * DAY) & (deeds["shown"][latest] != 0)
    return np.where(is_credited, latest, -1)
