"""The pipeline under the sources' priors, on an invented service whose users keep to one genre."""

import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from ppsr.clustering.views import ClusteringConfig
from ppsr.feedback import Taste
from ppsr.ranking import storage
from ppsr.ranking.context import UNTIMED_KINDS, Context
from ppsr.ranking.pipeline import CANDIDATES, Blend
from ppsr.ranking.ranker import Ranker
from ppsr.ranking.scores import first_passing, top
from ppsr.ranking.sources import collaborative
from ppsr.ranking.sources.base import Fitting
from ppsr.ranking.sources.cluster import CLUSTER, Cluster
from ppsr.ranking.sources.collaborative import COLLABORATIVE, Collaborative
from ppsr.ranking.sources.further import FurtherSource
from ppsr.ranking.sources.popular import POPULAR
from ppsr.ranking.sources.social import SOCIAL
from ppsr.ranking.training import Validation
from tests.ppsr.ranking.asking import cause, items_of, likes, listed
from tests.tastes import GENRES, service

SIZE = 2000
DATA = service(items=SIZE)


@pytest.fixture(scope="module")
def model():
    return Validation(DATA, [], [], 0).final_model({}, Fitting(ClusteringConfig(clusters=GENRES)))


def by_popularity(model):
    """As if training had found no use for a history."""
    useless = (model.source(Cluster), model.source(Collaborative))
    signals = [(each.name, signal) for each in useless for signal in each.priors("1 like")]
    weights = {signal: np.zeros(1) for signal in signals if signal != (CLUSTER, "against")}
    return replace(model, rankers=dict.fromkeys(UNTIMED_KINDS, Ranker(weights)))


def scores_of(model, taste, items):
    return Blend(model, Context(taste, has_times=False)).rank(np.array(items)).scores


def test_a_stranger_gets_popular_items_and_a_linked_newcomer_their_social_list(model):
    assert items_of(listed(model, Taste())) == top(model.popular.overall, 10).tolist()
    picks = listed(model, Taste(social=np.array([900, 700, 800])), 4)
    assert items_of(picks[:3]) == [900, 700, 800]
    assert [pick.source for pick in picks] == [SOCIAL] * 3 + [POPULAR]


@pytest.mark.parametrize("source", [COLLABORATIVE, CLUSTER])
def test_a_history_leads_to_its_genre_and_is_named_as_the_cause(model, source):
    assert {item % GENRES for item in items_of(listed(model, likes(1, 5, 9), only=source))} == {1}
    (pick,) = listed(model, likes(1), 1, only=source)
    assert cause(model, likes(2, 1), pick.item, source) == 1
    assert cause(model, likes(1, strength=-1), pick.item, source) == -1


def test_an_item_is_said_to_share_its_likers_only_if_it_does(model):
    audience, named = DATA.audience(), 0
    for own in range(40):
        for pick in listed(model, likes(own), 40, only=COLLABORATIVE):
            if cause(model, likes(own), pick.item, COLLABORATIVE) == own:
                assert (audience[[own]] @ audience[[pick.item]].T).sum() > 0
                named += 1
    assert 200 < named < 40 * 40


def test_an_item_without_votes_is_not_called_popular(model):
    upside_down = Ranker({(POPULAR, "share"): np.array([-6.0])})
    picks = listed(replace(model, rankers={"0 likes": upside_down}), Taste(), SIZE)
    assert all((pick.source == POPULAR) == (model.popular.overall[pick.item] > 0) for pick in picks)


def test_folding_in_agrees_with_the_library(model, monkeypatch):
    monkeypatch.setattr(collaborative, "SHORT_HISTORY_CAUTION", 0)
    taste = Taste(np.array([0, 4, 8, 1]), np.array([1, 2, 0.2, -1]))
    fitted = model.source(Collaborative)
    als = AlternatingLeastSquares(fitted.vectors.shape[1], fitted.regularisation)
    als.item_factors = fitted.vectors
    rows = fitted.items.positions(taste.items)
    confidences = np.zeros((1, len(fitted.items)), np.float32)
    extra = collaborative.EXTRA_CONFIDENCE * taste.strengths
    confidences[0, rows] = np.sign(taste.strengths) + extra
    expected = als.recalculate_user(0, csr_matrix(confidences))
    assert fitted.factors_of(taste) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("weighed", [lambda model: model, by_popularity])
def test_a_dislike_counts_against_its_neighbours(model, weighed):
    (nearest,) = items_of(listed(model, likes(0), 1, only=CLUSTER))
    before, after = (
        scores_of(weighed(model), t, [nearest, 1]) for t in (Taste(), likes(0, strength=-1))
    )
    assert (after - before).tolist() == pytest.approx([-3, 0], abs=0.001)
    others = np.arange(1, 121, GENRES)
    with_dislike = Taste(np.append(0, others), np.append(-1, np.ones(30)))
    before, after = (
        scores_of(weighed(model), t, [nearest]) for t in (likes(*others), with_dislike)
    )
    assert after - before < -2.9


def test_a_source_that_knows_nothing_of_an_item_is_never_its_reason(model):
    rng = np.random.default_rng(0)
    signals = [(POPULAR, "none"), (SOCIAL, "place.share")]
    weights = {signal: rng.normal(size=33).astype("f4") for signal in signals}
    ranker = Ranker(
        weights, rng.normal(size=(33, 5)).astype("f4"), rng.normal(size=32).astype("f4")
    )
    picks = listed(replace(model, rankers={"0 likes": ranker}), Taste(social=np.array([7])), SIZE)
    assert {pick.item for pick in picks if pick.source == SOCIAL} <= {7}


@pytest.mark.parametrize("weighed", [lambda model: model, by_popularity])
def test_a_new_item_reaches_those_who_liked_its_neighbours_and_no_others(model, weighed):
    grown = weighed(model).with_items(np.array([SIZE]), [DATA.contents[6]])
    picks = listed(grown, likes(2, 6, 10))
    assert [pick.source for pick in picks if pick.item == SIZE] == [CLUSTER]
    assert SIZE not in items_of(listed(grown, likes(1, 5, 9), 50))


def test_older_unrated_items_get_one_place_in_ten_after_the_first_page(model):
    picks = listed(by_popularity(model), likes(2, 6, 10), 30)
    is_unrated = model.popular.overall[items_of(picks)] == 0
    assert is_unrated.reshape(3, 10).sum(axis=1).tolist() == [0, 1, 1]


def test_an_item_is_placed_again_only_if_its_content_changed(model):
    commented = replace(DATA.contents[0], comments="great")
    assert model.with_items(np.array([0]), [commented]) is model
    edited = model.with_items(np.array([0, 1]), [DATA.contents[0], DATA.contents[2]])
    assert edited.with_items(np.array([1]), [DATA.contents[2]]) is edited
    assert listed(edited, likes(3), only=CLUSTER) == listed(model, likes(3), only=CLUSTER)
    assert edited.clusters.links.among(np.array([1]), np.array([2])).item() > 0


def test_a_further_source_serves_at_its_prior_until_it_is_weighed(model):
    def by_age(taste):
        return 50.0 * (np.arange(SIZE) == taste.features["age"])

    further, taste = {"ages": FurtherSource(by_age, prior=(2, 0))}, Taste(features={"age": 1500})
    (pick,) = listed(model, taste, 1, further=further)
    assert (pick.item, pick.source) == (1500, "ages")
    weighed = replace(model, rankers={"0 likes": Ranker({("ages", "score.share"): np.zeros(1)})})
    assert listed(weighed, taste, further=further) == listed(weighed, taste) == listed(model, taste)


def test_a_filter_applies_before_the_candidates_are_cut(model):
    blend = Blend(model, Context(likes(1, 5, 9), has_times=False))
    every = np.arange(10, SIZE)
    assert len(blend.candidates(lambda items: items >= 10, 10)) <= CANDIDATES + 5
    for remainder in (0, 1, 2):
        passing = every[every % 101 == remainder]
        expected = passing[top(blend.rank(passing).scores, 7)]
        assert (
            blend.best(lambda items, kept=passing: np.isin(items, kept), 7).tolist()
            == expected.tolist()
        )


def test_a_stored_model_scores_alike_and_has_nothing_for_each_user(model):
    arrays, taste = storage.to_bytes(model, DATA.items), likes(1, 5, social=np.array([7]))
    assert listed(storage.from_file(io.BytesIO(arrays))[0], taste, 30) == listed(model, taste, 30)
    assert not any(120 in array.shape for array in np.load(io.BytesIO(arrays)).values())


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 3000), st.integers(1, 700), st.integers(1, 500), st.floats(0, 1))
def test_the_best_are_those_of_a_full_sort(size, n, levels, share):
    rng = np.random.default_rng(size)
    scores, allowed = rng.integers(-levels, levels, size).astype(float), rng.random(size) < share
    order = np.argsort(-scores, kind="stable")
    assert top(scores, n, above=0).tolist() == order[scores[order] > 0][:n].tolist()
    assert first_passing(order, allowed.take, n).tolist() == order[allowed[order]][:n].tolist()
