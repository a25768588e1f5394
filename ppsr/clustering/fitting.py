"""Fit the clusters of a catalogue: views, a start, Algorithm 1, then the neighbour table."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array, hstack

from ppsr.clustering.clusters import Clusters
from ppsr.clustering.content import ClusteringConfig, ItemContent
from ppsr.clustering.links import Links
from ppsr.clustering.matrices import row_sizes, strongest, unit_rows, without_own
from ppsr.clustering.nmf import MultiViewNMF
from ppsr.clustering.placement import NO_CLUSTER, Placement, label_leftovers
from ppsr.clustering.profiles import audience_profiles, content_profiles, favour_own_cluster
from ppsr.clustering.search import NeighbourSearch, dot_products
from ppsr.clustering.start import starting_labels
from ppsr.clustering.views import AUDIENCE, build_views

# A multiplicative update never leaves zero, so an item starts with a little of every cluster.
OTHER_CLUSTERS_AT_START = 0.1
ITERATIONS_PER_CHECK = 5


def fit_clusters(
    contents: Sequence[ItemContent],
    audience: csr_array,
    config: ClusteringConfig,
    progress: Callable[[float], None] = lambda share: None,
) -> Clusters:
    """Cluster the items, and link each to its neighbours.

    `audience` is items × users, 1 where the user likes the item. `progress` is told the share of
    the work done. Raises ValueError if the config asks for more clusters than there are items.
    """
    items = len(contents)
    if config.clusters is not None and config.clusters > items:
        raise ValueError(f"Cannot make {config.clusters} clusters from {items} items")
    views = build_views(contents, audience)
    vocabularies = {name: view.vocabulary for name, view in views.items() if view.vocabulary}
    liked_by = views[AUDIENCE].matrix if AUDIENCE in views else csr_array((items, 0))
    likes = row_sizes(liked_by)
    by_content = content_profiles([views[name].matrix for name in vocabularies], likes)
    by_audience = audience_profiles(liked_by, likes)
    progress(0.1)

    profiles = hstack([by_content, by_audience], format="csr")
    nearest = NeighbourSearch(profiles).nearest(profiles, 2 * config.neighbours)
    nearest = without_own(nearest, np.arange(items))
    progress(0.4)

    matrices = [view.matrix for view in views.values()]
    labels = _cluster(matrices, nearest, config, lambda share: progress(0.6 + 0.3 * share))
    labels = label_leftovers(labels, contents, labels)

    chosen = strongest(favour_own_cluster(nearest, labels, labels), config.neighbours)
    audience_part = favour_own_cluster(
        dot_products(by_audience, by_audience, chosen), labels, labels
    )
    links = Links.fitted(chosen, audience_part)
    placement = Placement(vocabularies, by_content, labels, likes, config.neighbours)
    progress(1.0)
    return Clusters(labels, links, placement, csr_array(by_content.shape, dtype=np.float32))


def _cluster(
    views: list[csr_array],
    nearest: csr_array,
    config: ClusteringConfig,
    progress: Callable[[float], None],
) -> np.ndarray:
    """Each item's cluster, numbered from 0 without gaps."""
    labels = np.full(nearest.shape[0], NO_CLUSTER, np.int32)
    if not views:
        return labels
    features = unit_rows(hstack(views, format="csr"))
    present = np.flatnonzero(row_sizes(features))
    guess = starting_labels(
        features[present], nearest[present][:, present], config.clusters, config.seed
    )
    count = guess.max() + 1
    start = np.full((len(labels), count), OTHER_CLUSTERS_AT_START / count, np.float32)
    start[present, guess] = 1
    model = MultiViewNMF(views, start, config.coupling)
    _converge(model, config, progress)
    labels[present] = np.unique(model.memberships()[present].argmax(axis=1), return_inverse=True)[1]
    return labels


def _converge(
    model: MultiViewNMF, config: ClusteringConfig, progress: Callable[[float], None]
) -> None:
    objective = model.objective()
    for iteration in range(1, config.max_iterations + 1):
        model.iterate()
        progress(iteration / config.max_iterations)
        if iteration % ITERATIONS_PER_CHECK == 0:
            previous, objective = objective, model.objective()
            if previous - objective <= ITERATIONS_PER_CHECK * config.tolerance * previous:
                return
