"""How two plain recommenders answer the questions that a model is weighed on."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ppsr.arrays import Positions
from ppsr.ranking.learning import GAINS
from ppsr.ranking.model import Model
from ppsr.ranking.scores import first_of_each, first_passing
from ppsr.ranking.weighing import Asked


def baseline_marks(asked: Sequence[Asked]) -> dict[str, float | None]:
    """The mean NDCG at 10 of the bestsellers, and of a user's own history, most often had first.

    The bestsellers fill up after that history.
    """

    @cache
    def bestsellers_of(model: Model) -> Positions:
        return np.argsort(-model.popular.lately, kind="stable")

    marks: dict[str, list[float]] = {"bestsellers": [], "own_history": []}
    for model, question in asked:
        lists = {"bestsellers": first_passing(bestsellers_of(model), question.passes, len(GAINS))}
        if question.taste.wants_seen and len(question.taste.actions):
            had, times = np.unique(question.taste.actions["item"], return_counts=True)
            own = had[np.lexsort((-model.popular.lately[had], -times))]
            own = first_passing(own, question.passes, len(GAINS))
            lists["own_history"] = first_of_each(np.append(own, lists["bestsellers"]))
        for name, listed in lists.items():
            marks[name].append(question.mark(listed))
    return {
        name: round(float(np.mean(each)), 4) if len(each) == len(asked) else None
        for name, each in marks.items()
    }
