"""The training job."""

import numpy as np
from scipy.sparse import csr_array

from ppsr.clustering.content import ClusteringConfig
from ppsr.ranking.model import Model
from ppsr.vocabulary import Vocabulary
from recommender.exchange import epochs
from recommender.training import snapshot, versions
from workers.lease import JobFailed, Lease


def train(lease: Lease, clusters: int | None = None) -> None:
    # Imported here, so that only the workers that train pay for scikit-learn.
    from ppsr.clustering.fitting import fit_clusters

    lease.report("Reading the data", 0)
    data = snapshot.take()
    if clusters and clusters > len(data.items):
        raise JobFailed(f"Cannot make {clusters} clusters from {len(data.items)} items.")
    opinions = data.opinions
    epochs.freeze(opinions, data.social_ids)

    users, items = Vocabulary.of(opinions.users), data.items.positions(opinions.items)
    liked = opinions.likings > 0
    cells = items[liked], users.positions(opinions.users[liked])
    audience = csr_array((np.ones(liked.sum()), cells), shape=(len(data.items), len(users)))
    fitted = fit_clusters(
        data.contents,
        audience,
        ClusteringConfig(clusters=clusters),
        lambda share: lease.report("Clustering", 0.1 + 0.8 * share),
    )
    model = Model(np.bincount(items, opinions.strengths, len(data.items)).astype(float), fitted)

    lease.report("Publishing", 0.9)
    arrays = versions.pack(model, data.items)
    summary = {"items": len(data.items), "users": len(users), "clusters": fitted.count}
    with lease.finishing() as result:
        result |= summary | {"version": versions.publish(arrays, data, summary).pk}
