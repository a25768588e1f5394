"""Training on feedback without times, which hides some of the users."""

from dataclasses import replace

import numpy as np
import pytest

from ppsr.exchange.terms import Method
from ppsr.feedback import Opinions, Taste
from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.questions import HeldOut, split_into_folds
from ppsr.ranking.sources.attributes import Attributes
from ppsr.ranking.sources.features import Features
from ppsr.ranking.sources.further import FurtherSource
from ppsr.ranking.sources.social import SOCIAL
from ppsr.ranking.training import Validation, users_to_exchange
from ppsr.ranking.worth import NEWCOMERS
from tests.ppsr.ranking.asking import QUICK, cause, items_of, likes, listed, trained
from tests.tastes import GENRES, service

DATA = service(users=90)


@pytest.fixture(scope="module")
def validation():
    return Validation.fit(DATA, seed=0)


def genres(picks):
    return {pick.item % GENRES for pick in picks}


def test_a_small_service_validates_on_every_user_with_a_model_that_lacks_them(validation):
    assert sorted(validation.users) == list(range(90))
    for model, held_out in validation.folds:
        theirs = np.bincount(np.concatenate(list(held_out.likes.values())), minlength=200)
        everyones = np.bincount(DATA.opinions.items, minlength=200)
        assert np.array_equal(model.popular.overall + theirs, everyones)


def test_held_out_users_take_their_comments_with_them():
    data = replace(DATA, comments=[(1, 0, "mine"), (2, 0, "yours")])
    assert data.without([1]).described()[0].comments == "yours"


def test_a_question_never_has_an_item_on_both_sides():
    held_out = HeldOut.of(np.arange(90), DATA.opinions, seed=0)
    for length in (0, 1, 3, 10):
        for question in held_out.questions(DATA.items, length):
            assert len(question.taste.items) == length
            both = sorted([*question.taste.items, *question.answers])
            assert both == DATA.opinions.items[DATA.opinions.users == question.user].tolist()
    assert not list(held_out.questions(DATA.items, 12))


def test_users_keep_their_fold_as_others_join_but_not_under_another_seed():
    few, many = split_into_folds(np.arange(100), seed=0), split_into_folds(np.arange(1000), seed=0)
    assert all(np.array_equal(a, b[b < 100]) for a, b in zip(few, many, strict=True))
    assert all(200 < len(fold) < 300 for fold in many)
    assert set(split_into_folds(np.arange(100), seed=1)[0]) != set(few[0])


def test_who_is_asked_for_exchanges_is_linked_and_does_not_depend_on_their_likes():
    users = np.arange(90)

    def asked(likings, method):
        opinions = Opinions(users, users, likings, likings)
        return users_to_exchange(opinions, range(0, 200, 2), TrainingConfig(exchanges=30), method)

    few, many = asked(np.ones(90), Method.DIRECT), asked(np.ones(90), Method.STORED_ROWS)
    assert (len(few), len(many)) == (4, 30)
    assert set(many) <= set(range(0, 90, 2))
    assert asked(users % 3 * 1.0, Method.STORED_ROWS) == many


def test_where_tastes_differ_the_history_takes_over_from_popularity(validation):
    marks = validation.weigh({}).marks
    assert marks["0 likes"]["ndcg"] == pytest.approx(marks["0 likes"]["bestsellers"], abs=0.02)
    assert marks["3 likes"]["ndcg"] > 2 * marks["3 likes"]["bestsellers"]


def test_good_social_lists_are_followed_and_useless_ones_are_not(validation):
    good = {user: range(user % GENRES, 80, GENRES) for user in range(90)}
    wrong = {user: good[(user + 1) % GENRES] for user in range(90)}
    taste = Taste(social=np.arange(2, 80, GENRES))
    for lists, is_followed in (({}, True), (good, True), (wrong, False)):
        model = validation.final_model(validation.weigh(lists).rankers, QUICK)
        sources = {pick.source for pick in listed(model, taste, 5)}
        assert (SOCIAL in sources) == is_followed


def test_where_everyone_likes_the_same_the_lists_stay_with_popularity():
    marks = Validation.fit(service(users=300, loyal=False), seed=0).weigh({}).marks
    assert all(each["ndcg"] > 0.95 * each["bestsellers"] for each in marks.values())


@pytest.mark.parametrize("prior", [0.5, 8])
def test_further_sources_are_weighed_like_any_other_however_sure_their_priors(validation, prior):
    def genre(shift):
        keys = np.arange(200)
        return lambda taste: ((keys + shift) % GENRES == taste.features["genre"]) / (8 + keys)

    further = {"right": FurtherSource(genre(0), (prior,) * 2)}
    further["wrong"] = FurtherSource(lambda taste: np.arange(200) % 7 == 0, (0.5, 0.5))
    features = {user: {"genre": user % GENRES} for user in range(90)}
    weighed = replace(validation, data=replace(DATA, features=features)).weigh({}, further)
    gains = weighed.worth.gains(NEWCOMERS)
    assert (gains["right"].verdict, gains["wrong"].verdict) == ("helps", "no clear difference")
    model = validation.final_model(weighed.rankers, QUICK)
    picks = listed(model, Taste(features={"genre": 1}), further=further)
    assert genres(picks) == {1}
    assert np.mean(items_of(picks)) < 40


@pytest.mark.slow
def test_a_newcomers_features_steer_their_list_and_a_rare_value_is_not_stored():
    features = {
        user: {"age": 20 + 15 * (user % GENRES) + user % 11, "email": f"u{user}@example.com"}
        | {"phone": 5_550_000_001 + 7919 * user}
        for user in range(400)
    }
    model = trained(replace(service(users=400), features=features))
    picks = listed(model, Taste(features={"age": "21", "unknown": "x"}), 5)
    assert genres(picks) == {0}
    assert "features" in {pick.source for pick in picks}
    assert genres(listed(model, Taste(features={"age": 74.0}), 5)) == {3}
    assert not any(edge % 1000 for edge in model.source(Features).edges["phone"])
    assert not any("@" in segment for segment in model.source(Features).segments)


@pytest.mark.slow
def test_a_brand_is_kept_as_a_source_where_users_keep_to_one_and_dropped_where_not():
    def branded(brand_of):
        data = service(users=150, items=1200, likes=8)
        blank = type(data.contents[0])
        return replace(
            data, contents=[blank(attributes={"brand": brand_of(n)}) for n in range(1200)]
        )

    model = trained(branded(lambda item: f"b{item % GENRES}"))
    new = [type(DATA.contents[0])(attributes={"brand": "b2"})]
    model = model.with_items(np.array([1200]), new)
    picks = listed(model, likes(1200), 5)
    assert (genres(picks), picks[0].source) == ({2}, "attributes")
    assert cause(model, likes(1200), picks[0].item, "attributes") == 1200

    assert trained(branded(lambda item: f"b{item // 7 % 5}")).source(Attributes) is None


def test_a_history_longer_than_any_in_the_training_gets_the_nearest_ranker(validation):
    model = validation.final_model(validation.weigh({}).rankers, QUICK)
    assert "25 likes" not in model.rankers
    assert model.ranker("25 likes") is model.rankers["10 likes"]
