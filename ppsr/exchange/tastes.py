"""Tastes as short vectors: each user's, to group them by, and each group's, which is its row."""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import svds

from ppsr.arrays import Floats, Integers
from ppsr.exchange.terms import ROW_NORM, SKETCH_LENGTH

# Stored sketches stay valid if the members' rotated new rows have this cosine with their old.
LEAST_AGREEMENT = 0.7
_USER_AXES = 48
# The axes are found from a sample of this many users or groups.
_MOST_SAMPLED = 50_000


def user_tastes(likes: csr_array, seed: int) -> Floats:
    """Users × 48, from users × items. They never leave the grouping."""
    return _directions(likes, _USER_AXES, seed)


def group_tastes(shares: csr_array) -> Floats:
    """Groups × 32, from groups × items.

    Each has the full length, since the noise is sized for that and a shorter row wastes signal.
    """
    return ROW_NORM * _directions(shares, SKETCH_LENGTH, seed=0)


def _directions(matrix: csr_array, axes: int, seed: int) -> Floats:
    """A truncated SVD as U·S^0.6, centred and scaled to length 1.

    Items are scaled by popularity^−¼ and rows to one length first, so that neither best sellers
    nor the most active users take all the axes.
    """
    vectors = np.zeros((matrix.shape[0], axes), matrix.dtype)
    if not matrix.nnz:
        return vectors
    scaled = matrix @ diags_array(matrix.sum(axis=0).clip(min=0.01) ** -0.25)
    scaled = diags_array(np.sqrt(scaled.power(2).sum(axis=1)).clip(min=1e-9) ** -1) @ scaled
    rng = np.random.default_rng(seed)
    sample = scaled[rng.permutation(len(vectors))[:_MOST_SAMPLED]]
    if min(sample.shape) > 2 * axes:
        _, sizes, right = svds(sample, axes, rng=rng, return_singular_vectors="vh")
    else:
        _, sizes, right = np.linalg.svd(sample.toarray(), full_matrices=False)
    # An axis of no size is rounding error, which the scaling would blow up.
    (real,) = np.nonzero(sizes[:axes] > 1e-4 * sizes.max())
    vectors[:, : len(real)] = scaled @ (right[real].T * sizes[real] ** -0.4)
    vectors -= vectors.mean(axis=0)
    # A little over the length, so that rounding leaves none longer than 1.
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True) * (1 + 1e-9)
    return np.asarray(np.where(lengths > 1e-5, vectors / lengths.clip(min=1e-5), 0))


def rotation(new: Floats, old: Integers) -> Floats | None:
    """The rotation that lays some members' new vectors closest to their old rows (Procrustes).

    Under it, sketches of the old rows can be read as sketches of the new. A general linear map
    would fit better, but distort the noise. None if no rotation comes close enough.
    """
    if len(new) < SKETCH_LENGTH:
        return None
    turn, overlap = orthogonal_procrustes(new, old.astype(float))
    return turn if overlap > LEAST_AGREEMENT * np.linalg.norm(new) * np.linalg.norm(old) else None


def whole_rows(vectors: Floats) -> Integers:
    """Rounded towards zero, which makes no row longer."""
    return np.asarray(np.trunc(vectors), np.int64)
