"""The recommender's console."""

from recommender.admin import (  # noqa: F401
    clusters,
    data,
    evaluations,
    exchanges,
    experiments,
    lists,
    pairing,
    scenarios,
    training,
)
