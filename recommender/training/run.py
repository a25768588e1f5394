"""The training job."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
from django.conf import settings

from ppsr.clustering.content import ClusteringConfig
from ppsr.ranking.standing import Standing
from recommender import sources
from recommender.exchange import epochs
from recommender.training import held_out, snapshot, versions
from workers.jobs import JobFailed, Lease


def train(lease: Lease, clusters: int | None = None, force: bool = False) -> None:
    # Imported here, so that only the workers that train pay for scikit-learn and implicit.
    from ppsr.ranking.fitting import fit_sources
    from ppsr.ranking.validation import Validation
    from recommender.training.guard import refuse_if_worse

    def stage(name: str, start: float, end: float) -> Callable[[float], None]:
        lease.report(name, start)
        return lambda share: lease.report(name, start + share * (end - start))

    lease.report("Reading the data", 0)
    taken, config = snapshot.take(), settings.PPSR_TRAINING
    data = taken.data
    if clusters and clusters > len(data.items):
        raise JobFailed(f"Cannot make {clusters} clusters from {len(data.items)} items.")

    validation = Validation.fit(data, config, stage("Validating", 0.05, 0.3))
    standing = Standing.measure(validation.folds, data.items, np.ones(len(data.items), bool))
    if not force:
        refuse_if_worse(validation, standing)

    clustering = ClusteringConfig(clusters=clusters, seed=config.seed)
    model = fit_sources(data, clustering, stage("Clustering", 0.3, 0.55))
    assert model.clusters

    epochs.freeze(data.opinions, taken.social_ids)
    trouble = held_out.run_exchanges(
        validation.users_to_exchange(taken.social_ids), stage("Running exchanges", 0.55, 0.9)
    )
    lease.report("Weighing the sources", 0.9)
    users = validation.users
    blend, figures = validation.weigh(
        held_out.stored_lists(users), held_out.features(users), sources.further(data.items)
    )

    arrays = versions.pack(replace(model, blend=blend), data.items)
    sizes = {
        "items": len(data.items),
        "users": len(np.unique(data.opinions.users)),
        "clusters": model.clusters.count,
    }
    summary = sizes | figures | {"standing": asdict(standing), "settings": asdict(config)}
    with lease.finishing() as result:
        version = versions.publish(arrays, taken, summary)
        result |= sizes | {"version": version.pk, "trouble": trouble}
