"""Where Algorithm 1 starts, and the number of clusters if none is given.

From a random start the algorithm settles in poor local minima. It starts instead from k-means on
the leading singular vectors of the views, with each item averaged over its nearest neighbours.
"""

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array, eye_array
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from ppsr.clustering.matrices import entry_rows, scale_rows, strongest, with_values

SMOOTHING_NEIGHBOURS = 10
SMOOTHING_STEPS = 2
POWER_ITERATIONS = 5
CLUSTER_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32, 48, 64)
KMEANS_SAMPLE = 10_000
MOST_SPARE_DIMENSIONS = 16


def starting_labels(
    features: csr_array, nearest: csr_array, clusters: int | None, seed: int
) -> np.ndarray:
    """A cluster for each row of `features`. `nearest` holds each row's nearest neighbours."""
    rng = np.random.default_rng(seed)
    graph = strongest(nearest, SMOOTHING_NEIGHBOURS)
    graph = with_values(graph, np.ones(graph.nnz))
    graph = graph.maximum(graph.T)
    points = _embed(features, graph, _dimensions(clusters or CLUSTER_COUNTS[-1]), rng)
    clusters = clusters or _pick_count(points, graph, rng)
    return _kmeans(points, clusters, restarts=10, rng=rng)


def modularity(graph: csr_array, labels: np.ndarray) -> float:
    """The share of links that lie within clusters, less the share expected by chance."""
    if not graph.nnz:
        return 0.0
    sources, targets = labels[entry_rows(graph)], labels[graph.indices]
    return float(np.mean(sources == targets) - np.sum((np.bincount(sources) / graph.nnz) ** 2))


def _pick_count(points: np.ndarray, graph: csr_array, rng: np.random.Generator) -> int:
    counts = [1, *(count for count in CLUSTER_COUNTS if count <= len(points) // 2)]
    return max(counts, key=lambda count: modularity(graph, _kmeans(points, count, 2, rng)))


def _dimensions(clusters: int) -> int:
    """More than K, as a small cluster may not show in the first K singular vectors."""
    return clusters + min(clusters, MOST_SPARE_DIMENSIONS)


def _embed(
    features: csr_array, graph: csr_array, dimensions: int, rng: np.random.Generator
) -> np.ndarray:
    """A randomised SVD of the smoothed features, which are too dense to form."""
    averaging = graph + eye_array(graph.shape[0], dtype=np.float32, format="csr")
    averaging = scale_rows(averaging, 1 / averaging.sum(axis=1))

    def smooth(matrix: csr_array, block: np.ndarray) -> np.ndarray:
        for _ in range(SMOOTHING_STEPS):
            block = matrix @ block
        return block

    right = rng.standard_normal((features.shape[1], dimensions + 10), dtype=np.float32)
    for _ in range(POWER_ITERATIONS):
        left = qr(smooth(averaging, features @ right), mode="economic")[0]
        right = features.T @ smooth(averaging.T, left)
    _, values, rotation = np.linalg.svd(right, full_matrices=False)
    return (left @ rotation.T * values)[:, :dimensions]


def _kmeans(points: np.ndarray, count: int, restarts: int, rng: np.random.Generator) -> np.ndarray:
    points = normalize(points[:, : _dimensions(count)])
    sample = rng.permutation(points)[: max(KMEANS_SAMPLE, count)]
    # Items with the same content cannot be told apart, so they may fill fewer clusters.
    count = min(count, len(np.unique(sample.round(3), axis=0)))
    kmeans = KMeans(count, n_init=restarts, random_state=rng.integers(2**32))
    return kmeans.fit(sample).predict(points)
