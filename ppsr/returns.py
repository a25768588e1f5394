"""What a return cancels. Lists, training, the dashboard and experiments all go by this rule."""

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions, Records

# A return's row has cancelled this much of a purchase's row.
CANCELLATION = np.dtype([("purchase", np.intp), ("return", np.intp), ("quantity", "f8")])
# Less than this share of a quantity is only rounding, as when 0.1 and 0.2 kg of 0.3 kg come back.
ROUNDING = 1e-6


def cancellations(events: Records, is_purchase: Mask, is_return: Mask) -> Records:
    """A return cancels its user's purchases of the item in the line or the order that it names.

    Whatever is left of it cancels the latest earlier purchase, and then those before it. A purchase
    at the very same time counts as earlier, as it must in a file of dates.
    """
    if not is_return.any():
        return np.zeros(0, CANCELLATION)
    may_be_returned = is_purchase & np.isin(events["user"], events["user"][is_return])
    may_be_returned &= np.isin(events["item"], events["item"][is_return])
    rows = np.flatnonzero((may_be_returned | is_return) & (events["quantity"] > 0))
    users, items, times = (events[name] for name in ("user", "item", "time"))
    left = dict(zip(rows.tolist(), events["quantity"][rows].tolist(), strict=True))
    found = []
    # Only prices tell an order's lines apart, so events without prices have no lines.
    for named in (events[name] for name in ("line", "order") if name in (events.dtype.names or ())):
        naming = rows[named[rows] != 0]
        groups = [column[naming] for column in (named, items, users)]
        order = np.lexsort((times[naming], is_return[naming], *groups))
        found += _cancel(naming[order], np.transpose(groups)[order], is_return, left)
    groups = [items[rows], users[rows]]
    order = np.lexsort((is_return[rows], times[rows], *groups))
    found += _cancel(rows[order], np.transpose(groups)[order], is_return, left)
    return np.array(found, CANCELLATION)


def _cancel(
    rows: Positions, groups: Integers, is_return: Mask, left: dict[int, float]
) -> list[tuple[int, int, float]]:
    """Each return uses up what is `left` of the purchases before it in its group."""
    found = []
    # Those of the present group, the latest last.
    purchases: list[int] = []
    present = None
    for row, group in zip(rows.tolist(), groups.tolist(), strict=True):
        if group != present:
            present, purchases = group, []
        if not is_return[row]:
            purchases.append(row)
            continue
        while purchases and left[row]:
            purchase = purchases[-1]
            if cancelled := min(left[purchase], left[row]):
                found.append((purchase, row, cancelled))
            for each in (purchase, row):
                rest = left[each] - cancelled
                left[each] = rest if rest > ROUNDING * left[each] else 0
            if not left[purchase]:
                purchases.pop()
    return found


def share_kept(events: Records, cancelled: Records) -> Floats:
    """For each event, 1 less the share of its quantity that has been `cancelled`."""
    shares = cancelled["quantity"] / events["quantity"][cancelled["purchase"]]
    kept = 1 - np.bincount(cancelled["purchase"], shares, len(events))
    return np.where(kept > ROUNDING, kept, 0)
