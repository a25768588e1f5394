"""The sequence network, on walks in which the next item follows from the last two."""

import numpy as np
import pytest

from ppsr.feedback import Taste
from ppsr.ranking import questions
from ppsr.ranking.sources import network, sequence
from ppsr.ranking.sources.sequence import SEQUENCE, SequenceNetwork
from tests.orders import START
from tests.ppsr.ranking.asking import QUICK, listed, trained
from tests.ppsr.ranking.test_in_time import DATA, data_of

RING, USERS, STEPS = 127, 500, 30


def walks(is_ordered=True):
    """Each user goes round a ring of items with a stride of their own, in two visits."""
    rng, lines = np.random.default_rng(0), []
    for user in range(USERS):
        items = (rng.integers(RING) + rng.choice([1, 3]) * np.arange(STEPS)) % RING
        items = items if is_ordered else rng.choice(RING, STEPS, replace=False)
        times = START + user * 9000 + 60 * np.arange(STEPS) + 9000 * (np.arange(STEPS) > 14)
        lines += [(user, item, time, 0) for item, time in zip(items, times, strict=True)]
    return data_of(lines)


def test_numpy_serves_what_jax_trained_and_no_place_sees_a_later_one():
    import jax.numpy as jnp

    rng = np.random.default_rng(0)
    parameters, rows = network.starting_parameters(20, rng), rng.integers(21, size=(2, 9))
    served = network.states(np, parameters, rows)
    in_jax = {name: jnp.asarray(values) for name, values in parameters.items()}
    assert served == pytest.approx(np.asarray(network.states(jnp, in_jax, rows)), abs=1e-4)
    assert network.states(np, parameters, rows[:, :4]) == pytest.approx(served[:, :4], abs=1e-4)


def test_it_is_not_tried_on_orders_or_on_little_data(monkeypatch):
    assert SequenceNetwork.fit(questions.with_times(walks())[0], QUICK) is None
    monkeypatch.setattr(sequence, "FEWEST_STEPS", 0)
    assert SequenceNetwork.fit(questions.with_times(DATA)[0], QUICK) is None
    monkeypatch.setattr(sequence, "FEWEST_USES", 10**6)
    assert SequenceNetwork.fit(questions.with_times(walks())[0], QUICK) is None


@pytest.mark.slow
def test_it_is_kept_where_order_tells_more_than_counts_and_not_where_there_is_none(monkeypatch):
    monkeypatch.setattr(sequence, "FEWEST_STEPS", 0)
    monkeypatch.setattr(sequence, "TRIAL_PASSES", 15)
    # Counts nearly answer these walks too, so what it adds is not worth its time.
    assert trained(walks()).source(SequenceNetwork) is None
    monkeypatch.setattr(SequenceNetwork, "least_gain", 0)
    model = trained(walks())
    for recent, following in (([42, 43, 44], 45), ([38, 41, 44], 47)):
        taste = Taste(recent=np.array(recent)).with_items(np.zeros(0, int), np.zeros(0))
        assert listed(model, taste, 1, only=SEQUENCE)[0].item == following
        assert listed(model, taste, 1)[0].item == following
    monkeypatch.setattr(sequence, "PASSES", 0)
    assert trained(walks(is_ordered=False)).source(SequenceNetwork) is None
