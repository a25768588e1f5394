"""One figure for how well a model serves held-out users, by which two trainings are compared.

It takes the prior weights and no social lists, so that a provider's outage cannot move it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppsr.ranking.blend import LENGTHS, PRIOR
from ppsr.ranking.holdout import HeldOut
from ppsr.ranking.model import Model
from ppsr.ranking.picks import best
from ppsr.vocabulary import Vocabulary

LIST_LENGTH = 10
# To be clearly worse is to fall by this share and by so many standard errors, on enough users.
CLEAR_FALL = 0.1
CLEAR_ERRORS = 2.0
FEWEST_USERS = 30


@dataclass(frozen=True)
class Standing:
    """Precision at 10, averaged over each user's history lengths and then over the users."""

    precision: float
    standard_error: float
    users: int

    @classmethod
    def measure(
        cls, trials: Iterable[tuple[Model, HeldOut]], items: Vocabulary, among: np.ndarray
    ) -> Self:
        """`among` marks the items that a list may hold."""
        by_user: dict[int, list[float]] = {}
        for model, held_out in trials:
            plain = replace(model, blend=PRIOR)
            for length in LENGTHS:
                for question in held_out.questions(items, length):
                    allowed = among.copy()
                    allowed[question.taste.items] = False
                    picks = best(plain.scores(question.taste), allowed, LIST_LENGTH)
                    hits = {pick.item for pick in picks}.intersection(question.answers.tolist())
                    by_user.setdefault(question.user, []).append(len(hits) / LIST_LENGTH)
        if not by_user:
            return cls(0.0, 0.0, 0)
        means = np.array([np.mean(precisions) for precisions in by_user.values()])
        return cls(float(means.mean()), float(means.std() / np.sqrt(len(means))), len(means))

    def is_clearly_below(self, other: "Standing") -> bool:
        noise = CLEAR_ERRORS * np.hypot(self.standard_error, other.standard_error)
        fall = other.precision - self.precision
        enough = min(self.users, other.users) >= FEWEST_USERS
        return enough and bool(fall > max(CLEAR_FALL * other.precision, noise))
