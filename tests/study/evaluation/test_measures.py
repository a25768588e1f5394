from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from ppsr.feedback import Taste
from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.questions import Question
from ppsr_tools.study.evaluation.evaluate import evaluate
from ppsr_tools.study.evaluation.experiment import Subject, newcomers, run_experiment
from ppsr_tools.study.evaluation.labelled import accuracy, pairwise_f1
from ppsr_tools.study.evaluation.metrics import Lists, by_scores, long_tail
from ppsr_tools.study.evaluation.output import as_html
from ppsr_tools.study.evaluation.report import Estimate, EvaluationError, Report, Section, Table
from tests.tastes import GENRES, liking, service

FALLING = np.arange(8.0, 0, -1)


def in_order(*questions):
    return Lists.of(by_scores(lambda taste: FALLING), questions)


def test_the_measures_of_one_list():
    lists = in_order(
        Question(1, Taste(np.array([0]), np.ones(1)), np.array([1, 3, 6, 7]), 4, np.array([0]))
    )
    assert lists.items[0, :3].tolist() == [1, 2, 3]
    assert lists.precision(3) == pytest.approx(2 / 3)
    assert lists.recall(3) == 0.5
    assert lists.f1(3) == pytest.approx(2 / (3 / 2 + 2))
    assert lists.long_tail_precision(3, tail=np.arange(8) >= 2) == pytest.approx(1 / 3)
    assert lists.coverage(3, 8) == 3 / 8
    # The seven unseen items cannot fill it, and the empty places are misses.
    assert lists.precision(50) == 4 / 50
    assert lists.coverage(50, 8) == 7 / 8


@pytest.mark.parametrize("n", [3, 8])
def test_ndcg_agrees_with_scikit_learn(n):
    answers = np.array([1, 2, 5, 7])
    expected = ndcg_score([np.isin(np.arange(8), answers)], [FALLING], k=n)
    assert in_order(Question(1, Taste(), answers, 4, answers[:0])).ndcg(n) == pytest.approx(
        expected
    )


def test_the_head_holds_a_third_of_the_likes():
    assert np.flatnonzero(~long_tail(np.array([4, 6, 4, 0, 5, 4, 4, 3]))).tolist() == [1, 4]


def test_intervals_hold_the_true_mean_nineteen_times_in_twenty():
    estimates = map(Estimate.of, np.random.default_rng(0).normal(size=(1000, 6)))
    assert np.mean([abs(e.mean) < e.margin for e in estimates]) == pytest.approx(0.95, abs=0.02)
    assert Estimate.of(np.ones(1)).margin is None


def test_the_measures_of_a_clustering():
    truth, clusters = np.array([0, 0, 0, 1, 1]), np.array([7, 7, 3, 3, 3])
    assert accuracy(truth, clusters) == 0.8
    assert pairwise_f1(truth, clusters) == 0.5


def test_nothing_that_a_newcomer_likes_reaches_the_training():
    """Newcomers all like the same items, which nobody else does: a leak would find them."""
    data = service(users=60, items=100, likes=5)
    new = newcomers(np.arange(60), seed=0)
    known = data.without(new.tolist()).opinions
    pairs = [(user, item) for user, item in zip(known.users, known.items, strict=True) if item < 96]
    pairs += [(user, item) for user in new for item in range(96, 100)]
    subject = Subject("leak", replace(data, opinions=liking(pairs)))
    first = run_experiment(subject, TrainingConfig(), 100, lambda stage, share: None).trials[0]
    assert len(first.has_social_list) == len(new)
    assert not any(lists.precision(10).any() for lists in first.lists.values())


@pytest.fixture(scope="module")
def catalogue():
    data = replace(service(items=60), opinions=liking([]))
    return Subject("items", data, attributes=[{"label": item % GENRES} for item in range(60)])


def test_labelled_items_give_table_one_without_any_feedback(catalogue):
    (section,) = evaluate(catalogue, TrainingConfig(), most_users=10).as_document()["sections"]
    rows = {row.pop("Method"): row for row in section["tables"]["Table I"]}
    assert list(rows) == ["k-means", "SVD", "NMF", "Multi-view"]
    assert all(rows["Multi-view"][name]["mean"] > 0.95 for name in ("Accuracy", "F1", "NMI"))


def test_categories_that_serve_as_labels_are_no_view(catalogue):
    contents = [
        replace(item, categories=[str(key // 30)])
        for key, item in enumerate(catalogue.data.contents)
    ]
    subject = replace(catalogue, data=replace(catalogue.data, contents=contents))
    (section,) = evaluate(subject, TrainingConfig(), most_users=10, label="categories").sections
    assert all(row[1].mean < 0.7 for row in section.tables[0].rows)


@pytest.mark.parametrize(
    ("attributes", "label", "message"),
    [
        ([{}] * 60, None, "nothing to evaluate"),
        ([{"label": 1}] * 60, "genre", "column 'genre'"),
        ([{"label": 1}] * 60, None, "1 different labels"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(catalogue, attributes, label, message):
    with pytest.raises(EvaluationError, match=message):
        evaluate(
            replace(catalogue, attributes=attributes), TrainingConfig(), most_users=1, label=label
        )


def test_text_stays_text_on_the_page():
    text = "<script>"
    page = as_html(
        Report(text, {text: text}, [Section(text, text, [Table(text, [text], [[text]])])])
    )
    assert text not in page
    assert page.count("&lt;script&gt;") == 9
