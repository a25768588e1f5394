"""Table I of the PPSR paper: how well each way of clustering finds labels that it was not told."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, hstack
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.metrics import normalized_mutual_info_score, pair_confusion_matrix
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ppsr.clustering.fitting import fit_clusters
from ppsr.clustering.matrices import row_sizes, unit_rows
from ppsr.clustering.views import ClusteringConfig, build_views
from ppsr.ranking.data import TrainingData
from ppsr_tools.study.evaluation.report import Cell, Estimate, EvaluationError, Section, Table

RUNS = 5
MOST_LABELS = 200


def accuracy(truth: np.ndarray, clusters: np.ndarray) -> float:
    """Under the best one-to-one matching of clusters to labels."""
    counts = contingency_matrix(truth, clusters)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth))


def pairwise_f1(truth: np.ndarray, clusters: np.ndarray) -> float:
    """Over pairs of items, where a positive is a pair that shares a cluster."""
    (_, wrongly_joined), (wrongly_split, joined) = pair_confusion_matrix(truth, clusters)
    return float(2 * joined / (2 * joined + wrongly_joined + wrongly_split or 1))


def clustering_section(
    data: TrainingData, labels: Mapping[int, str], seed: int, progress: Callable[[float], None]
) -> Section:
    """`labels` is by item position. Only the labelled items that have some view take part."""
    described = data.described()
    contents, audience = [described[item] for item in labels], data.audience()[list(labels)]
    views = [view.matrix for view in build_views(contents, audience).values()]
    joined = unit_rows(hstack([csr_array((len(labels), 0)), *views], format="csr"))
    kept = np.flatnonzero(row_sizes(joined))
    contents, audience, joined = [contents[item] for item in kept], audience[kept], joined[kept]
    names, truth = np.unique(np.array(list(labels.values()))[kept], return_inverse=True)
    count = len(names)
    if not 2 <= count <= min(MOST_LABELS, len(truth) // 2, joined.shape[1]):
        raise EvaluationError(
            f"{len(truth):,} items with a label and a view have {count:,} different labels. "
            f"There must be from 2 to {MOST_LABELS}, and at least twice as many items."
        )
    # scikit-learn takes only 32-bit indices.
    joined.indices, joined.indptr = joined.indices.astype(np.int32), joined.indptr.astype(np.int32)

    def kmeans(points: np.ndarray, seed: int) -> np.ndarray:
        return np.asarray(KMeans(count, n_init=10, random_state=seed).fit_predict(points))

    def svd(seed: int) -> np.ndarray:
        left, values, _ = randomized_svd(joined, count, random_state=seed)
        return kmeans(normalize(left * values), seed)

    def nmf(seed: int) -> np.ndarray:
        model = NMF(count, init="nndsvda", max_iter=1000, random_state=seed)
        shares = model.fit_transform(joined) * np.linalg.norm(model.components_, axis=1)
        return np.asarray(shares.argmax(axis=1))

    def multi_view(seed: int) -> np.ndarray:
        return fit_clusters(contents, audience, ClusteringConfig(count, seed)).labels

    methods = {
        "k-means": lambda seed: kmeans(joined, seed),
        "SVD": svd,
        "NMF": nmf,
        "Multi-view": multi_view,
    }
    rows: list[list[Cell]] = []
    for name, method in methods.items():
        progress(len(rows) / len(methods))
        runs = [method((seed + run) % 2**32) for run in range(RUNS)]
        measures = accuracy, pairwise_f1, normalized_mutual_info_score
        scores = (np.array([measure(truth, run) for run in runs]) for measure in measures)
        rows.append([name, *map(Estimate.of, scores)])
    return Section(
        "Clustering",
        f"{len(truth):,} items with {len(views)} views, in as many clusters as they have labels "
        f"({count}). The baselines get the same views side by side. F1 is over pairs of items, "
        f"and ± is the 95% confidence interval over {RUNS} seeds.",
        [Table("Table I", ["Method", "Accuracy", "F1", "NMI"], rows)],
    )
