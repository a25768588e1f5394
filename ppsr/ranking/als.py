"""Fitting the item factors by alternating least squares."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_array, csr_matrix
from threadpoolctl import threadpool_limits

from ppsr.ranking.factors import EXTRA_CONFIDENCE, NO_FACTORS, Factors
from ppsr.vocabulary import Vocabulary

DIMENSIONS = 64
ITERATIONS = 10
REGULARISATION = 45.0
# This bounds a request's cost. Rarer items are reached through their cluster neighbours.
MOST_ITEMS = 25_000
FEWEST_USERS = 2


def fit_factors(strengths: csr_array, seed: int) -> Factors:
    """`strengths` is users × items, negative where the user is against the item."""
    audience = (strengths > 0).sum(axis=0)
    most_liked = np.argsort(-audience, kind="stable")[:MOST_ITEMS]
    items = Vocabulary.of(most_liked[audience[most_liked] >= FEWEST_USERS])
    if not len(items):
        return NO_FACTORS
    confidences = csr_matrix(strengths[:, items.ids], dtype=np.float32)
    confidences.eliminate_zeros()
    confidences.data = np.sign(confidences.data) + EXTRA_CONFIDENCE * confidences.data
    # At full strength it would shrink the factors of a small service to nothing.
    regularisation = min(REGULARISATION, float(np.sqrt(audience[items.ids].sum())) / 2)
    # The library runs its own threads, and asks that BLAS does not.
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(
            DIMENSIONS, regularisation, iterations=ITERATIONS, random_state=seed
        )
        als.fit(confidences, show_progress=False)
    return Factors(items, als.item_factors, regularisation)
