"""The sources that know time, on an invented shop whose habits are planted."""

import io
from dataclasses import replace

import numpy as np
import pytest

from ppsr.clustering.views import ClusteringConfig, ItemContent
from ppsr.feedback import DISLIKE, EVENT, PURCHASE, FeedbackConfig, Taste
from ppsr.ranking import storage
from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.fitting import TrainingData, fit_sources
from ppsr.ranking.scores import best
from ppsr.ranking.time_fitting import TimeValidation, dated, find_cut, fit_timing, pose_questions
from ppsr.ranking.timing import DAY, POPULAR, Timing
from ppsr.vocabulary import Vocabulary
from tests.orders import FADED, ITEMS, RISING, START, orders, partner, staple

pytestmark = pytest.mark.slow


def data_of(lines):
    events = [(user, item, PURCHASE, 1, time, 1, order, 0) for user, item, time, order in lines]
    items = Vocabulary(np.arange(ITEMS))
    return TrainingData.of(
        items, [ItemContent()] * ITEMS, np.array(events, EVENT), FeedbackConfig()
    )


DATA = data_of(orders())


@pytest.fixture(scope="module")
def model():
    timing, _ = TimeValidation.fit(DATA, TrainingConfig()).weigh({}, {}, {})
    model = replace(fit_sources(DATA, ClusteringConfig(clusters=1)), timing=timing)
    return storage.from_file(io.BytesIO(storage.to_bytes(model, DATA.items)))[0]


def taste_of(user=None, recent=(), **options):
    actions = DATA.actions[DATA.actions["user"] == user]
    taste = Taste(actions=actions, recent=np.array(recent, int), **options)
    return taste.with_items(actions["item"], actions["strength"])


def listed(model, taste, n=1):
    allowed = np.ones(len(model.popularity), bool)
    allowed[taste.recent if taste.wants_seen else taste.items] = False
    return best(model.scores(taste), allowed, n)


def test_a_newcomer_gets_what_sells_now_and_not_what_sold_most(model):
    assert model.popularity.argmax() == FADED
    (pick,) = listed(model, taste_of())
    assert (pick.item, pick.source) == (RISING, "popular")


def test_a_customers_staple_leads_their_next_order(model):
    tastes = {user: taste_of(user, wants_seen=True) for user in range(20)}
    regulars = [user for user, taste in tastes.items() if len(taste.actions) > 12]
    assert len(regulars) > 10
    for user in regulars:
        (pick, *_) = (pick for pick in listed(model, tastes[user], 2) if pick.item != RISING)
        assert (pick.item, pick.source) == (staple(user), "repeat")


@pytest.mark.parametrize("user", [None, 3])
def test_the_list_follows_the_cart_and_names_its_cause(model, user):
    for item in (40, 44, 48):
        taste = taste_of(user, [item], wants_seen=True)
        (pick,) = (pick for pick in listed(model, taste, 2) if pick.item == partner(item))
        assert pick.source in ("next", "together", "cluster")
        assert model.because(taste, np.array([pick.item]), pick.source) == [item]


def test_a_social_list_counts_though_no_validation_user_had_one(model):
    picks = listed(model, taste_of(social=np.array([50, 52])), 3)
    assert {(50, "social"), (52, "social")} <= {(pick.item, pick.source) for pick in picks}


def test_a_new_item_can_be_scored_and_be_in_a_history(model):
    grown = model.with_items(np.array([ITEMS]), [ItemContent("new")])
    assert len(listed(grown, taste_of(3, [ITEMS], wants_seen=True), ITEMS + 1)) == ITEMS


def test_the_blend_is_fitted_on_the_popularity_that_is_served():
    rows = [(1, 0, PURCHASE, 0), (2, 0, PURCHASE, 0), (3, 0, DISLIKE, 0), (4, 0, DISLIKE, 9)]
    events = [(user, item, kind, 1, START + day * DAY, 1, 0, 0) for user, item, kind, day in rows]
    data = TrainingData.of(Vocabulary.of([0]), [], np.array(events, EVENT), FeedbackConfig())
    past = data.limited_to(data.actions)
    assert fit_timing(past, 45).popularity == pytest.approx(2 + 2 - 1, abs=0.1)


def test_the_two_further_counts_of_an_earlier_model_pass_their_weight_on(model):
    arrays = model.timing.to_arrays()
    arrays["popularity"] = np.ones((6, ITEMS))
    arrays |= {name: np.array([1.0, 2, 3, 4, 10, 20]) for name in arrays if ":popular" in name}
    read = Timing.from_arrays(arrays)
    assert read.popularity.shape == (4, ITEMS)
    assert read.weights["cart"][POPULAR].tolist() == [1, 12, 23, 4]


def test_no_question_knows_its_future():
    cut = find_cut(DATA.actions)
    model = TimeValidation.fit(DATA, TrainingConfig()).model
    assert model.timing.now < cut
    assert model.popularity.sum() == 2 * len({(u, i) for u, i, time, _ in orders() if time < cut})
    for posed in pose_questions(DATA.actions, cut, seed=0).values():
        assert posed
        assert all(each.taste.actions["time"].max(initial=0) < cut + 60 for each in posed)


@pytest.mark.parametrize(
    "retimed",
    [lambda n, time: 0, lambda n, time: START + 0.25 + n * 1e-6, lambda n, time: START + n],
    ids=["none", "one load", "one day"],
)
def test_times_that_say_nothing_are_not_used(retimed):
    lines = [(u, i, retimed(n, time), 0) for n, (u, i, time, _) in enumerate(orders())]
    assert TimeValidation.fit(data_of(lines), TrainingConfig()) is None


def test_daily_batches_without_timestamps_tell_their_day():
    lines = enumerate(orders())
    daily = [(u, i, START + n // 50 * DAY + 0.25 + n * 1e-6, 0) for n, (u, i, *_) in lines]
    assert find_cut(dated(data_of(daily).actions))


def test_a_later_load_without_times_does_not_age_the_rest():
    loaded = [(n, n % ITEMS, START + 900 * DAY + 0.25 + n * 1e-6, 0) for n in range(500)]
    actions = dated(data_of([*orders(), *loaded]).actions)
    assert find_cut(actions) == find_cut(DATA.actions)


@pytest.mark.parametrize("wants_seen", [False, True])
def test_someone_who_has_only_disliked_gets_a_newcomers_list(model, wants_seen):
    taste = Taste(np.array([40]), np.array([-1.0]), wants_seen=wants_seen)
    assert [pick.source for pick in listed(model, taste, 3)] == ["popular"] * 3
