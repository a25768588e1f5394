"""The user's list from the exchange with the provider."""

import numpy as np

from ppsr.item_models import Sparse
from ppsr.ranking.context import NO_HISTORY, TIMED_KINDS, Context, by_length
from ppsr.ranking.sources import base
from ppsr.ranking.sources.base import Advice, Priors, Source

SOCIAL = "social"
# The place in the list at which an item's score has halved.
HALF_RANK = 10


class Social(Source):
    name = SOCIAL
    # It cannot be known whether the provider found anyone who is like the user.
    reason = "Suggested with the help of your linked social network"

    def priors(self, kind: str) -> Priors:
        if kind in TIMED_KINDS:
            return base.priors_of({"place": base.usual(3 if kind == NO_HISTORY else 1.5)})
        share = by_length(kind, (0.95, 0.8, 0.57, 0.23, 0.05))
        return base.priors_of({"place": base.part_of_blend(share)})

    def advise(self, context: Context) -> Advice | None:
        listed = context.taste.social
        if not len(listed):
            return None
        places = listed.argsort()
        scores = 1 / (1 + places.astype(np.float32) / HALF_RANK)
        return base.advice_from(Sparse(listed[places], scores[None]))
