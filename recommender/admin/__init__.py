"""The recommender's console."""

from ppsr_party.console import roles
from recommender.admin import (  # noqa: F401
    attention,
    clusters,
    comparison,
    data,
    evaluations,
    exchanges,
    experiments,
    funnel,
    lists,
    pairing,
    scenarios,
    training,
    trends,
    why,
)

roles.merchandising |= {
    f"recommender.{verb}_{model}"
    for model in ("item", "fact", "scenario", "experiment")
    for verb in ("add", "change", "delete")
} - {"recommender.delete_item"}
