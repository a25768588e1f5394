"""Keeping a model that is clearly worse from replacing the live one.

The live model has seen today's held-out users, so the two cannot simply be compared on them.
Instead the new one answers the questions on which the live one was validated, when those users
were held out of it too.
"""

import numpy as np

from ppsr.ranking.holdout import HeldOut
from ppsr.ranking.standing import Standing
from ppsr.ranking.validation import Validation
from recommender.models import Feedback, ModelVersion
from recommender.selectors import read_opinions
from recommender.training import versions
from workers.jobs import JobFailed


def refuse_if_worse(validation: Validation, standing: Standing) -> None:
    """`standing` is the new model's, on today's questions."""
    live = ModelVersion.objects.filter(is_live=True).first()
    if live is None:
        return
    model, items = versions.unpack(live)
    recorded = Standing(**live.summary["standing"])
    earlier = Feedback.objects.filter(user__in=validation.users, pk__lte=live.last_feedback_id)
    opinions, seed = read_opinions(earlier), validation.config.seed
    trials = [
        (fold.model, HeldOut.of(np.array(list(fold.held_out.likes)), opinions, seed))
        for fold in validation.folds
    ]
    repeated = Standing.measure(trials, validation.items, validation.items.mask(items.ids))
    if not repeated.is_clearly_below(recorded):
        return
    # Tastes may have moved on, in which case the live model loses today despite its advantage.
    trials = [(model, fold.held_out) for fold in validation.folds]
    if Standing.measure(trials, items, np.ones(len(items), bool)).is_clearly_below(standing):
        return
    raise JobFailed(
        f"The new model validates clearly worse than model {live.pk}, which stays live: "
        f"precision at 10 on held-out users fell from {recorded.precision:.3f} to "
        f"{repeated.precision:.3f}. Check the data that was loaded since, or publish it all the "
        "same with `ppsr train --force`."
    )
