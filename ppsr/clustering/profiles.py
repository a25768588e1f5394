"""Items as rows whose dot product is their similarity, a weighted mean of the views' cosines."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, hstack

from ppsr.clustering.matrices import entry_rows, scale_rows, strongest, unit_rows, with_values

TERMS_PER_VIEW = 300
# The audience's share of a similarity. The other views divide the rest equally.
AUDIENCE_SHARE = 0.75
# With this many likes, an item's audience is half trusted.
HALF_TRUSTED_LIKES = 10
# Among items of the same content the better liked are nearer: an unrated one counts this much.
UNRATED_WEIGHT = 0.7
# A neighbour across a cluster boundary counts this much.
OTHER_CLUSTER_WEIGHT = 0.85


def content_profiles(views: Sequence[csr_array], likes: np.ndarray) -> csr_array:
    """The views other than the audience, side by side. `likes` counts each item's audience."""
    if not views:
        return csr_array((len(likes), 0), dtype=np.float32)
    joined = hstack([unit_rows(strongest(view, TERMS_PER_VIEW)) for view in views], format="csr")
    weights = UNRATED_WEIGHT + (1 - UNRATED_WEIGHT) * _trust(likes)
    return scale_rows(joined, weights * np.sqrt((1 - AUDIENCE_SHARE) / len(views)))


def audience_profiles(view: csr_array, likes: np.ndarray) -> csr_array:
    return scale_rows(view, _trust(likes) * np.sqrt(AUDIENCE_SHARE))


def favour_own_cluster(links: csr_array, row_labels: np.ndarray, labels: np.ndarray) -> csr_array:
    same = row_labels[entry_rows(links)] == labels[links.indices]
    return with_values(links, np.where(same, links.data, links.data * OTHER_CLUSTER_WEIGHT))


def _trust(likes: np.ndarray) -> np.ndarray:
    return likes / (likes + HALF_TRUSTED_LIKES)
