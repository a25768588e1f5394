import numpy as np
import pytest

from ppsr import returns
from ppsr.feedback import EVENT, PURCHASE, RETURN, cancellations


def kept(*rows):
    """Each row is a time and a quantity, which is negative for a return."""
    events = np.zeros(len(rows), EVENT)
    events["time"], quantities = np.transpose(rows)
    events["type"] = np.where(quantities < 0, RETURN, PURCHASE)
    events["value"], events["quantity"] = 1, abs(quantities)
    return returns.share_kept(events, cancellations(events))[quantities > 0].tolist()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(1, 1), (2, 1), (3, 1), (4, -3)], [0, 0, 0]),
        ([(1, 2), (2, 1), (3, -2)], [0.5, 0]),
        ([(1, 1), (2, -1), (3, -1), (4, 1)], [0, 1]),
        ([(1, -1), (2, 1)], [1]),
        ([(1, -1), (1, 1)], [0]),
        ([(1, 0.3), (2, -0.1), (3, -0.2)], [0]),
        ([(1, 1), (2, 0.3), (3, -0.1), (4, -0.2)], [1, 0]),
        ([(1, 1e-310), (2, -1)], [1]),
    ],
)
def test_a_return_cancels_the_latest_earlier_purchases_and_no_more(rows, expected):
    assert kept(*rows) == expected


def test_a_return_leaves_other_users_and_items_alone():
    events = np.zeros(5, EVENT)
    events["user"], events["item"] = [1, 1, 2, 2, 1], [1, 2, 1, 2, 1]
    events["type"] = [PURCHASE, PURCHASE, PURCHASE, RETURN, RETURN]
    events["value"], events["quantity"] = 1, [1, 1, 1, 5, 5]
    assert cancellations(events).tolist() == [(0, 4, 1)]
