from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array

from ppsr.clustering.nmf import MultiViewNMF

ITEMS, K = 90, 3


def factorisation(coupling):
    """Three views, each of which a fifth of the items lack."""
    rng = np.random.default_rng(0)
    views = [
        rng.random((ITEMS, terms))
        * (rng.random((ITEMS, terms)) < 0.4)
        * (rng.random((ITEMS, 1)) < 0.8)
        for terms in (20, 30, 12)
    ]
    start = rng.uniform(0.1, 1, (ITEMS, K))
    return MultiViewNMF([csr_array(view, dtype=np.float32) for view in views], start, coupling)


def disagreement(model):
    total = 0
    for one, other in combinations(model.views, 2):
        _, here, there = np.intersect1d(one.items, other.items, return_indices=True)
        total += np.sum((one.coefficients[here] - other.coefficients[there]) ** 2)
    return total


@pytest.mark.parametrize("coupling", [0, 3, 100])
def test_no_iteration_raises_the_objective(coupling):
    model = factorisation(coupling)
    objectives = [model.objective()]
    for _ in range(30):
        model.iterate()
        objectives.append(model.objective())
    assert all(later <= earlier * (1 + 1e-5) for earlier, later in pairwise(objectives))
    assert objectives[-1] < 0.98 * objectives[0]


def test_the_objective_is_equation_9_over_the_views_that_each_item_has():
    model = factorisation(coupling=3)
    model.iterate()
    errors = (view.matrix.toarray() - view.coefficients @ view.basis.T for view in model.views)
    expected = sum(np.sum(error**2) for error in errors) + 3 * disagreement(model)
    assert model.objective() == pytest.approx(expected, rel=1e-4)
    assert all(len(view.items) < ITEMS for view in model.views)


def test_coupling_draws_the_views_together():
    loose, tight = factorisation(0), factorisation(10)
    for _ in range(30):
        loose.iterate()
        tight.iterate()
    assert disagreement(tight) < disagreement(loose) / 10
