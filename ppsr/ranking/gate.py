"""The test by which a training is compared with the live model.

It hides users and pays no heed to time, so that a model does not seem worse because the season has
changed. It takes the prior weights and no social lists, so that a provider's outage cannot move it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from ppsr.arrays import Mask
from ppsr.ranking.context import Context
from ppsr.ranking.model import Model
from ppsr.ranking.pipeline import Blend
from ppsr.ranking.questions import HeldOut
from ppsr.ranking.sources.cluster import CLUSTER
from ppsr.ranking.sources.collaborative import COLLABORATIVE
from ppsr.ranking.sources.popular import POPULAR
from ppsr.vocabulary import Vocabulary

# Every model has these, with or without times.
TESTED_SOURCES = (COLLABORATIVE, CLUSTER, POPULAR)
LIST_LENGTH, MOST_USERS_OF_A_FOLD = 10, 600
# To be clearly worse is to fall by this share and by so many standard errors, on enough users.
CLEAR_FALL = 0.1
CLEAR_ERRORS = 2.0
FEWEST_USERS = 30


@dataclass(frozen=True)
class Precision:
    """Precision at 10, averaged over each user's history lengths and then over the users."""

    precision: float
    standard_error: float
    users: int

    @classmethod
    def measure(
        cls, trials: Iterable[tuple[Model, HeldOut]], items: Vocabulary, among: Mask | None = None
    ) -> Self:
        """`among` marks the items that a list may hold, if not all."""
        by_user = defaultdict(list)
        for model, held_out in trials:
            plain = Model(
                [source for source in model.sources if source.name in TESTED_SOURCES],
                first_new=model.size,
            )
            some = dict(islice(held_out.likes.items(), MOST_USERS_OF_A_FOLD))
            for question in replace(held_out, likes=some).questions(items):
                blend = Blend(plain, Context(question.taste, has_times=False))
                listed = blend.best(replace(question, among=among).passes, LIST_LENGTH)
                by_user[question.user].append(np.isin(listed, question.answers).sum() / LIST_LENGTH)
        if not by_user:
            return cls(0.0, 0.0, 0)
        means = np.array([np.mean(precisions) for precisions in by_user.values()])
        return cls(float(means.mean()), float(means.std() / np.sqrt(len(means))), len(means))

    def is_clearly_below(self, other: "Precision") -> bool:
        """Whether it is lower by more than chance and a small margin explain."""
        noise = CLEAR_ERRORS * np.hypot(self.standard_error, other.standard_error)
        fall = other.precision - self.precision
        enough = min(self.users, other.users) >= FEWEST_USERS
        return enough and bool(fall > max(CLEAR_FALL * other.precision, noise))
