"""Once an epoch: each panel member's likes as a row of 32 integers, of length at most 256."""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import svds

from ppsr.arrays import Floats, Integers
from ppsr.exchange.terms import ROW_NORM, SKETCH_LENGTH

# Rows longer than this percentile are cut to it, and it becomes `ROW_NORM`. The noise is sized for
# the longest row allowed, so a short row is signal thrown away.
CLIPPED_FROM = 30
# Stored sketches stay valid if the members' rotated new rows have this cosine with their old.
LEAST_AGREEMENT = 0.7


def taste_vectors(likes: csr_array) -> Floats:
    """Members × 32, from members × items: a truncated SVD as U·S^0.6, centred and clipped.

    Items are scaled by popularity^−¼ and members to one length first, so that neither best
    sellers nor the most active members take all the axes.
    """
    vectors = np.zeros((likes.shape[0], SKETCH_LENGTH))
    if not likes.nnz:
        return vectors
    scaled = likes @ diags_array(likes.sum(axis=0).clip(min=1) ** -0.25)
    scaled = diags_array(np.sqrt(scaled.power(2).sum(axis=1)).clip(min=1e-9) ** -1) @ scaled
    if min(scaled.shape) > 2 * SKETCH_LENGTH:
        left, sizes, _ = svds(scaled, SKETCH_LENGTH, rng=0, return_singular_vectors="u")
    else:
        left, sizes, _ = np.linalg.svd(scaled.toarray(), full_matrices=False)
    axes = (left * sizes**0.6)[:, :SKETCH_LENGTH]
    vectors[:, : axes.shape[1]] = axes - axes.mean(axis=0)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    limit = max(float(np.percentile(lengths, CLIPPED_FROM)), 1e-6)
    return np.asarray(ROW_NORM * vectors / lengths.clip(min=limit))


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
