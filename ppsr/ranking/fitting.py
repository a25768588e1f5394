"""Fitting a model's sources to a service's data."""

from collections.abc import Callable

import numpy as np

from ppsr.clustering.content import ClusteringConfig
from ppsr.clustering.fitting import fit_clusters
from ppsr.ranking.als import fit_factors
from ppsr.ranking.data import TrainingData
from ppsr.ranking.model import Model, digests_of
from ppsr.vocabulary import Vocabulary


def fit_sources(
    data: TrainingData,
    config: ClusteringConfig,
    progress: Callable[[float], None] = lambda share: None,
) -> Model:
    """A model whose blend is still the prior. `progress` is told the share of the work done."""
    strengths = data.strengths()
    audience = data.audience()
    clusters = fit_clusters(data.described(), audience, config, lambda done: progress(0.8 * done))
    popularity = strengths.sum(axis=0).astype(float)
    return Model(
        popularity,
        clusters,
        fit_factors(strengths, config.seed),
        digests=digests_of(data.contents),
        rated=Vocabulary.of(data.items.positions(np.unique(data.opinions.items))),
    )
