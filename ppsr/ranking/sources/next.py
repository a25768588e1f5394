"""The items that come shortly after, or before, the user's latest ones."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from ppsr.arrays import Records
from ppsr.clustering.matrices import scale_rows
from ppsr.ranking import fairness, times
from ppsr.ranking.context import DISCOVERY, NEXT_ORDER
from ppsr.ranking.data import TrainingData
from ppsr.ranking.sources import base
from ppsr.ranking.sources.base import Fitting, Forms
from ppsr.ranking.sources.tables import PAIR_HALF_LIFE, TableSource, pruned

NEXT = "next"
# How much an item counts that is 1, 2, 3 or 4 places from another.
NEAR = (1.0, 0.4, 0.2, 0.1)
# The same for up to ten places.
AROUND = tuple(1 / np.sqrt(np.arange(1, 11)))
# A step from one basket to another counts this much.
ACROSS_BASKETS = 0.3
# However old a step is, it counts this much.
TIMELESS = 0.3
# An item's counts are trusted as if it had also led nowhere so many times.
CAUTION = 5


class Next(TableSource):
    name = NEXT
    reason = "Chosen before or after items that you were interested in"
    reason_with_cause = "Chosen before or after “{}”"
    least_gain = base.SMALL_GAIN
    spans = {"after": ("latest", "recent", "last"), "before": ("latest",), "around": ("long",)}

    @classmethod
    def fit(cls, data: TrainingData, fitting: Fitting) -> Self | None:
        if not data.has_times:
            return None
        size = len(data.items)
        after = count_steps(data.few_actions, NEAR, size)
        # Going back and forth between two items would count many times over so many places.
        around = count_steps(fairness.few_of_each_item(data.few_actions, 1), AROUND, size)
        around += around.T
        damping = diags_array(1 / np.sqrt(around.sum(axis=1) + CAUTION), dtype=np.float32)
        tables = {
            "after": as_chances(after),
            "before": as_chances(after.T.tocsr()),
            "around": damping @ around @ damping,
        }
        return cls({name: pruned(table) for name, table in tables.items()})

    def prior(self, table: str, span: str, kind: str) -> Forms:
        if span == "latest":
            return base.usual((0.3 if kind in (NEXT_ORDER, DISCOVERY) else 1) * _SHARES[table])
        return base.usual(span == "recent")


_SHARES = {"after": 0.7, "before": 0.3, "around": 0.3}


def count_steps(actions: Records, by_distance: Iterable[float], size: int) -> csr_array:
    """Items × items: how often the second comes after the first."""
    user, item = actions["user"], actions["item"].astype(np.int32)
    weights = times.faded(actions, PAIR_HALF_LIFE) + TIMELESS * actions["strength"].clip(max=1)
    basket = np.cumsum(times.basket_starts(actions))
    counts = csr_array((size, size), dtype=np.float32)
    for distance, weight in enumerate(by_distance, start=1):
        later, earlier = slice(distance, None), slice(None, -distance)
        is_step = (user[later] == user[earlier]) & (item[later] != item[earlier])
        # A load without timestamps has negative orders, and its rows have no sequence.
        is_step &= (actions["order"][later] >= 0) & (actions["order"][earlier] >= 0)
        values = (
            weight * weights[later] * np.where(basket[later] == basket[earlier], 1, ACROSS_BASKETS)
        )
        cells = item[earlier][is_step], item[later][is_step]
        counts += csr_array((values[is_step].astype(np.float32), cells), counts.shape)
    return counts


def as_chances(counts: csr_array) -> csr_array:
    return scale_rows(counts, 1 / (counts.sum(axis=1) + CAUTION))
