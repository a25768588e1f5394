"""What a return cancels. Lists, training, the dashboard and experiments all go by this rule."""

import numpy as np

from ppsr.arrays import Floats, Mask, Records

# A return's row has cancelled this much of a purchase's row.
CANCELLATION = np.dtype([("purchase", np.intp), ("return", np.intp), ("quantity", "f8")])
# Less than this share of a quantity is only rounding, as when 0.1 and 0.2 kg of 0.3 kg come back.
ROUNDING = 1e-6


def cancellations(events: Records, is_purchase: Mask, is_return: Mask) -> Records:
    """A return cancels its user's latest earlier purchase of the item, and then those before it.

    What it finds no purchase for cancels nothing. A purchase at the very same time counts as
    earlier, as it must in a file of dates.
    """
    if not is_return.any():
        return np.zeros(0, CANCELLATION)
    may_be_returned = is_purchase & np.isin(events["user"], events["user"][is_return])
    may_be_returned &= np.isin(events["item"], events["item"][is_return])
    rows = np.flatnonzero((may_be_returned | is_return) & (events["quantity"] > 0))
    users, items, times = (events[name][rows] for name in ("user", "item", "time"))
    rows = rows[np.lexsort((is_return[rows], times, items, users))]

    found = []
    # The purchases of the present user and item that are not used up, the latest last.
    open_purchases: list[tuple[int, float]] = []
    pair = None
    columns = (events[name][rows].tolist() for name in ("user", "item", "quantity"))
    for row, user, item, quantity in zip(rows.tolist(), *columns, strict=True):
        if (user, item) != pair:
            pair, open_purchases = (user, item), []
        if not is_return[row]:
            open_purchases.append((row, quantity))
            continue
        while open_purchases and quantity > 0:
            purchase, left = open_purchases.pop()
            cancelled = min(left, quantity)
            found.append((purchase, row, cancelled))
            if left - cancelled > ROUNDING * left:
                open_purchases.append((purchase, left - cancelled))
            quantity = quantity - cancelled if quantity - cancelled > ROUNDING * quantity else 0
    return np.array(found, CANCELLATION)


def share_kept(events: Records, cancelled: Records) -> Floats:
    """For each event, 1 less the share of its quantity that has been `cancelled`."""
    shares = cancelled["quantity"] / events["quantity"][cancelled["purchase"]]
    kept = 1 - np.bincount(cancelled["purchase"], shares, len(events))
    return np.where(kept > ROUNDING, kept, 0)
