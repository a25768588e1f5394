import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from ppsr import item_models
from ppsr.clustering.views import ClusteringConfig
from ppsr.feedback import Taste
from ppsr.ranking import storage
from ppsr.ranking.blends import CLUSTER, COLLABORATIVE, POPULAR, PRIOR, SOCIAL, Blend, FurtherSource
from ppsr.ranking.fitting import fit_sources
from ppsr.ranking.scores import best, top, total
from ppsr.vocabulary import Vocabulary
from tests.tastes import GENRES, service

DATA = service(items=2000)
ONLY_POPULAR = Blend({name: np.full((2, 5), float(name == POPULAR)) for name in PRIOR.weights})


@pytest.fixture(scope="module")
def model():
    return fit_sources(DATA, ClusteringConfig(clusters=GENRES))


def likes(*items, strength=1.0, **fields):
    return Taste(np.array(items, int), np.full(len(items), strength), **fields)


def listed(model, taste, n=10, **options):
    allowed = np.ones(len(model.popularity), bool)
    allowed[taste.items] = False
    return best(model.scores(taste, **options), allowed, n)


def items_of(picks):
    return [pick.item for pick in picks]


def test_a_stranger_gets_popular_items_and_a_linked_newcomer_their_social_list(model):
    assert items_of(listed(model, Taste())) == top(model.popularity, 10).tolist()
    picks = listed(model, Taste(social=np.array([900, 700, 800])), 4)
    assert items_of(picks[:3]) == [900, 700, 800]
    assert [pick.source for pick in picks] == [SOCIAL] * 3 + [POPULAR]


@pytest.mark.parametrize("source", [COLLABORATIVE, CLUSTER])
def test_a_history_leads_to_its_genre_and_is_named_as_the_cause(model, source):
    assert {item % GENRES for item in items_of(listed(model, likes(1, 5, 9), only=source))} == {1}
    (pick,) = listed(model, likes(1), 1, only=source)
    assert model.because(likes(2, 1), np.array([pick.item]), source) == [1]
    assert model.because(likes(1, strength=-1), np.array([pick.item]), source) == [-1]


def test_folding_in_agrees_with_the_library(model, monkeypatch):
    monkeypatch.setattr(item_models, "SHORT_HISTORY_CAUTION", 0)
    taste, fitted = Taste(np.array([0, 4, 8, 1]), np.array([1, 2, 0.2, -1])), model.factors
    als = AlternatingLeastSquares(fitted.vectors.shape[1], fitted.regularisation)
    als.item_factors = fitted.vectors
    rows = fitted.items.positions(taste.items)
    confidences = np.zeros((1, len(fitted.items)), np.float32)
    confidences[0, rows] = np.sign(taste.strengths) + item_models.EXTRA_CONFIDENCE * taste.strengths
    expected = fitted.vectors @ als.recalculate_user(0, csr_matrix(confidences))
    expected[rows] = 0
    assert fitted.predict(taste) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("blend", [PRIOR, ONLY_POPULAR])
def test_a_dislike_counts_against_its_neighbours(model, blend):
    model = replace(model, blend=blend)
    (nearest,) = items_of(listed(model, likes(0), 1, only=CLUSTER))
    before, after = (total(model.scores(t), 2000) for t in (Taste(), likes(0, strength=-1)))
    assert after[nearest] < 0.6 * before[nearest]
    assert after[1] == before[1]


@pytest.mark.parametrize("blend", [PRIOR, ONLY_POPULAR])
def test_a_new_item_reaches_those_who_liked_its_neighbours_and_no_others(model, blend):
    grown = replace(model, blend=blend).with_items(np.array([2000]), [DATA.contents[6]])
    picks = listed(grown, likes(2, 6, 10))
    assert [pick.source for pick in picks if pick.item == 2000] == [CLUSTER]
    assert 2000 not in items_of(listed(grown, likes(1, 5, 9), 50))


def test_older_unrated_items_get_one_place_in_ten_after_the_first_page(model):
    # Standing last in the catalogue does not make them new.
    model = replace(model, blend=ONLY_POPULAR, rated=Vocabulary(model.rated.pks[:-20]))
    unrated = model.rated.positions(items_of(listed(model, likes(2, 6, 10), 30))) < 0
    assert unrated.reshape(3, 10).sum(axis=1).tolist() == [0, 1, 1]


def test_an_item_is_placed_again_only_if_its_content_changed(model):
    commented = replace(DATA.contents[0], comments="great")
    assert model.with_items(np.array([0]), [commented]) is model
    edited = model.with_items(np.array([0, 1]), [DATA.contents[0], DATA.contents[2]])
    assert edited.with_items(np.array([1]), [DATA.contents[2]]) is edited
    assert np.array_equal(*(each.similar(np.array([3])).items for each in (edited, model)))
    assert edited.clusters.links.among(np.array([1]), np.array([2]))[2].sum() > 0


def test_a_further_source_serves_at_its_prior_until_it_is_weighed(model):
    def by_age(taste):
        return 50.0 * (np.arange(2000) == taste.features["age"])

    further = {"ages": FurtherSource(by_age, prior=(2, 0))}
    taste = Taste(features={"age": 1500})
    (pick,) = listed(model, taste, 1, further=further)
    assert (pick.item, pick.source, pick.score) == (1500, "ages", 2)
    weighed = replace(model, blend=Blend({**PRIOR.weights, "ages": np.zeros((2, 5))}))
    assert "ages" not in weighed.scores(taste, further=further)
    assert "ages" not in weighed.scores(taste)


def test_a_stored_model_scores_alike_and_has_nothing_for_each_user(model):
    arrays, taste = storage.to_bytes(model, DATA.items), likes(1, 5, social=np.array([7]))
    assert listed(storage.from_file(io.BytesIO(arrays))[0], taste, 30) == listed(model, taste, 30)
    assert not any(120 in array.shape for array in np.load(io.BytesIO(arrays)).values())


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 3000), st.integers(1, 700), st.integers(1, 500), st.booleans())
def test_the_best_are_those_of_a_full_sort(size, n, levels, fill):
    rng = np.random.default_rng(size)
    scores, allowed = rng.integers(-levels, levels, size).astype(float), rng.random(size) < 0.7
    order = np.argsort(-scores, kind="stable")
    expected = order[(allowed & (fill | (scores > 0)))[order]][:n]
    assert items_of(best({POPULAR: scores}, allowed, n, fill=fill)) == expected.tolist()
