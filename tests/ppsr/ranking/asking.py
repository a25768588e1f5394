"""Trains a model and asks it for lists, with no database."""

import io
from typing import NamedTuple

import numpy as np

from ppsr.clustering.views import ClusteringConfig
from ppsr.feedback import Taste
from ppsr.ranking import storage
from ppsr.ranking.context import Context
from ppsr.ranking.pipeline import Blend, alone
from ppsr.ranking.scores import top
from ppsr.ranking.sources.base import Fitting
from ppsr.ranking.training import Validation

QUICK = Fitting(ClusteringConfig(clusters=1))


class Pick(NamedTuple):
    item: int
    score: float
    source: str


def trained(data, social=None, further=None):
    """As it is after being stored and read again."""
    validation = Validation.fit(data, seed=0)
    model = validation.final_model(validation.weigh(social or {}, further or {}).rankers, QUICK)
    return storage.from_file(io.BytesIO(storage.to_bytes(model, data.items)))[0]


def likes(*items, strength=1.0, **fields):
    return Taste(np.array(sorted(items), int), np.full(len(items), strength), **fields)


def listed(model, taste, n=10, only=None, further=None):
    context = Context(taste, model.has_times)
    ranking = alone(model, context, only) if only else Blend(model, context, further or {})
    barred = taste.recent if taste.wants_seen else taste.items
    items = ranking.candidates(lambda items: ~np.isin(items, barred), n)
    ranked = ranking.rank(items, shown=0)
    best = top(ranked.scores, n)
    return list(map(Pick, items[best].tolist(), ranked.scores[best], ranked.main_sources(best)))


def items_of(picks):
    return [pick.item for pick in picks]


def cause(model, taste, item, source):
    (fitted,) = (each for each in model.sources if each.name == source)
    return fitted.causes(Context(taste, model.has_times), np.array([item])).item()
