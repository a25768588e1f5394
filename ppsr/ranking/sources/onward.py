"""The items two steps from the user's latest ones, for catalogues in which most steps are rare."""

from typing import Self

import numpy as np

from ppsr.clustering.matrices import strongest, without_own
from ppsr.ranking.data import TrainingData
from ppsr.ranking.sources import base
from ppsr.ranking.sources.base import Fitting, Forms
from ppsr.ranking.sources.next import as_chances, count_steps
from ppsr.ranking.sources.tables import TableSource, pruned

# Each step goes on to so many items.
BRANCHES = 20


class Onward(TableSource):
    name = "onward"
    reason = "Chosen next to items that go with yours"
    reason_with_cause = "Chosen next to items that go with “{}”"
    is_optional = True
    spans = {"two steps": ("latest",)}

    @classmethod
    def fit(cls, data: TrainingData, fitting: Fitting) -> Self | None:
        if not data.has_times:
            return None
        after = count_steps(data.few_actions, [1], len(data.items))
        step = strongest(as_chances(after + after.T / 2), BRANCHES)
        two_steps = step @ step
        return cls({"two steps": pruned(without_own(two_steps, np.arange(len(data.items))))})

    def prior(self, table: str, span: str, kind: str) -> Forms:
        return base.NO_WEIGHT
