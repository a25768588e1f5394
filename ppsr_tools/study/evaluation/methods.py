"""The recommenders that are compared. Each is made of the sources that serve requests.

RM-SV, RM-MV, RM-SVS and PPSR are those of the PPSR paper (Guo, Jia, Wang and Zhang). It says
neither which single view it took nor how it merged two lists. Here the view is the audience, and
the lists count equally.
"""

from collections.abc import Sequence
from dataclasses import replace

from ppsr.arrays import Floats
from ppsr.clustering.views import ClusteringConfig, ItemContent
from ppsr.feedback import Taste
from ppsr.ranking.context import Context
from ppsr.ranking.data import TrainingData
from ppsr.ranking.model import Model
from ppsr.ranking.sources.base import Fitting, Source, scaled
from ppsr.ranking.sources.cluster import Cluster
from ppsr.ranking.sources.collaborative import Collaborative
from ppsr.ranking.sources.further import Further
from ppsr.ranking.sources.social import Social
from ppsr_tools.study.evaluation.metrics import Method, by_scores, served

POPULARITY, ALS, BLEND = "Popularity", "ALS", "Blend"
# Where a baseline has nothing to say, as with no history, it falls back on popularity.
TIE_BREAK = 1e-4


def compared(
    model: Model, data: TrainingData, further: Further, seed: int, *, social: bool
) -> dict[str, Method]:
    """`model` was trained on `data`. The methods that need social lists come only with `social`."""
    blank = replace(data, contents=[ItemContent()] * len(data.items), comments=())
    one_view, all_views = (
        Cluster.fit(blank, Fitting(ClusteringConfig(seed=seed))),
        model.source(Cluster),
    )
    sums: dict[str, list[Source | None]] = {
        POPULARITY: [],
        ALS: [model.source(Collaborative)],
        "RM-SV": [one_view],
        "RM-MV": [all_views],
    }
    if social:
        sums |= {"RM-SVS": [one_view, Social()], "PPSR": [all_views, Social()]}
    methods = {name: _equal_sum(model, sources) for name, sources in sums.items()}
    return methods | {BLEND: served(model, further)}


def _equal_sum(model: Model, sources: Sequence[Source | None]) -> Method:
    tie_break = TIE_BREAK * scaled(model.popular.overall)

    def scores(taste: Taste) -> Floats:
        totals = tie_break.copy()
        for source in sources:
            if source:
                found = source.alone(Context(taste, has_times=False))
                totals[found.items] += found.values
        return totals

    return by_scores(scores)
