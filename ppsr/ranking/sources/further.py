"""Sources that live outside the model, as a federation's do. Each scores every item."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from ppsr.arrays import Floats
from ppsr.feedback import Taste
from ppsr.item_models import Sparse
from ppsr.ranking.context import LENGTHS, NO_HISTORY, TIMED_KINDS, Context, by_length
from ppsr.ranking.sources import base
from ppsr.ranking.sources.base import Advice, Priors, Source

Scorer = Callable[[Taste], Floats]


@dataclass(frozen=True)
class FurtherSource:
    scorer: Scorer
    # Its weight with no history and with a long one, until training has measured it. The model's
    # own sources have 1 between them.
    prior: tuple[float, float]


Further = Mapping[str, FurtherSource]
NO_FURTHER: Further = MappingProxyType({})


@dataclass(frozen=True)
class Outside(Source):
    """A FurtherSource, as the pipeline takes it."""

    name: str
    source: FurtherSource

    def priors(self, kind: str) -> Priors:
        cold, warm = self.source.prior
        if kind in TIMED_KINDS:
            weights = base.usual(3 * (cold if kind == NO_HISTORY else warm))
        else:
            warmth = np.log1p(by_length(kind, LENGTHS)) / np.log1p(LENGTHS[-1])
            weights = base.part_of_blend(cold + (warm - cold) * warmth)
        return base.priors_of({"score": weights})

    def advise(self, context: Context) -> Advice | None:
        scores = np.array(self.source.scorer(context.taste), np.float32)
        scores[context.taste.items] = 0
        (items,) = (scores > 0).nonzero()
        if not len(items):
            return None
        return base.advice_from(Sparse(items, base.scaled(scores[items])[None]))
