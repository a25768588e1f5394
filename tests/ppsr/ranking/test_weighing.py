"""Which sources are worth consulting, on invented signals whose use is known."""

import numpy as np
import pytest

from ppsr.ranking import learning
from ppsr.ranking.context import FACTS
from ppsr.ranking.learning import Sample
from ppsr.ranking.sources.base import SMALL_GAIN, Source
from ppsr.ranking.weighing import Evidence

CANDIDATES = 20


class Usual(Source):
    least_gain = SMALL_GAIN


class Optional(Source):
    is_optional = True


def evidence_of(questions, signals_from):
    """Answers follow two hidden merits, of which `signals_from` makes each source a signal."""
    rng = np.random.default_rng(0)
    shape = questions, CANDIDATES
    first, second = rng.normal(size=(2, *shape))
    answers = (first + 0.3 * second + rng.gumbel(size=shape)).argmax(axis=1)
    signals = signals_from(first, second, lambda: rng.normal(size=shape))
    sample = Sample(
        np.stack(list(signals.values()), axis=2).astype(np.float32),
        np.zeros((questions, FACTS), np.float32),
        np.ones(shape, bool),
        answers[:, None] == np.arange(CANDIDATES),
        np.ones(questions, int),
    )
    names, count = [(name, "score") for name in signals], len(signals)
    return Evidence(np.ones(questions, bool), sample, names, np.ones(count), np.full(count, 2.0))


def dropped(evidence, **kinds):
    sources = {name: type(name, (kind,), {"name": name}) for name, kind in kinds.items()}
    return evidence.of_little_use(sources)


def test_one_of_two_sources_that_say_the_same_stays_and_so_does_a_weak_one_that_adds_to_them():
    evidence = evidence_of(
        2000,
        lambda first, second, noise: {
            "twin": first + 0.01 * noise(),
            "other twin": first + 0.01 * noise(),
            "weak": second,
            "useless": noise(),
        },
    )
    gone = dropped(evidence, **dict.fromkeys(evidence.sources, Usual))
    assert set(gone) in ({"useless", "twin"}, {"useless", "other twin"})


def test_a_source_that_has_seen_the_answers_pushes_no_other_out():
    evidence = evidence_of(
        2000, lambda first, second, noise: {"social": first, "own": first + 0.6 * noise()}
    )
    assert dropped(evidence, social=Source, own=Usual) == ["own"]
    assert dropped(evidence, own=Usual) == []


def test_few_questions_drop_only_a_source_that_has_to_prove_itself():
    evidence = evidence_of(
        100, lambda first, second, noise: {"good": first, "usual": noise(), "optional": noise()}
    )
    assert dropped(evidence, good=Optional, usual=Usual, optional=Optional) == ["optional"]


def test_a_source_that_asks_for_no_gain_always_stays():
    evidence = evidence_of(2000, lambda first, second, noise: {"good": first, "useless": noise()})
    assert dropped(evidence, good=Usual, useless=Source) == []


def test_the_estimated_cost_of_leaving_a_signal_out_is_that_of_fitting_again_without_it():
    sample = evidence_of(
        1000, lambda first, second, noise: {"blurred": first + second, "a": first, "b": noise()}
    ).sample
    prior, costs = np.zeros(3), np.full(3, 2.0)

    def misfit(weights):
        scores = sample.scores(weights).astype(float)
        return (np.log(np.exp(scores).sum(axis=1)) - scores[sample.is_answer]).sum()

    weights = learning.regress(sample, prior, costs)
    is_left_out = np.array([True, False, False])
    without_it = learning.regress(sample, prior, np.where(is_left_out, 1e9, costs))
    estimate = learning.cost_of_leaving_out(sample, weights, prior, costs)(is_left_out)
    assert estimate == pytest.approx(misfit(without_it) - misfit(weights), rel=0.1)
    assert estimate > 10
