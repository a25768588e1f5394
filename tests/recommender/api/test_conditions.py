"""Conditions on an item's own lists, and those that refer to the list's item or its user."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.scenarios.models import Scenario
from recommender.serving.columns import code_of, unread
from recommender.serving.conditions import as_labels
from tests.shop import ids

ITEMS = [
    {"item_id": "a", "brand": "Acme", "price": 100, "size": 38, "categories": ["Shoes", "Sale"]},
    {"item_id": "b", "brand": "Acme", "price": "$57", "size": ["38.0", "M"], "tags": ["family"]},
    {"item_id": "c", "brand": "Bolt", "price": 130, "size": "M", "categories": ["Shoes"]},
    {"item_id": "d", "brand": "", "price": 131, "categories": ["Alcohol"], "out": "2020-05-01"},
    {"item_id": "e", "brand": "", "out": "2021-05-01", "vegan": "TRUE", "categories": ["007"]},
]


@pytest.fixture
def passing(api):
    api.post("items", ITEMS)

    def ask(*conditions, route="popular-items", **query):
        query = {"attribute": conditions, "include_seen": True} | query
        return "".join(sorted(api.ids(route, **query)))

    return ask


def test_an_items_own_lists(passing):
    assert passing("categories!=Alcohol") == "abce"
    assert passing("categories=Shoes", "categories!=Sale") == "c"
    assert passing("tags=family") == "b"
    assert (passing("categories=007"), passing("categories=7")) == ("e", "")


def test_the_item_that_a_list_is_about(passing):
    def beside(item_id, *conditions):
        return passing(*conditions, route="similar-items", item_id=item_id)

    assert beside("a", "brand=$item.brand") == "b"
    assert beside("a", "brand!=$item.brand") == "cde"
    assert beside("a", "size=$item.size") == "b"
    assert beside("b", "size=$item.size") == "ac"
    assert beside("a", "price<=1.3*$item.price") == "bc"
    assert beside("a", "price <= 0.57 * $item.price") == "b"
    assert beside("a", "categories=$item.categories", "price>$item.price") == "c"
    assert beside("d", "out>$item.out") == "e"


def test_any_item_of_a_cart_will_do_and_otherwise_the_last_recent_one_counts(passing):
    cart = {"route": "bought-together", "item_id": ["b", "d"]}
    assert passing("price<$item.price", **cart) == "ac"
    assert passing("price>$item.price", **cart) == "ac"
    assert passing("brand=$item.brand", recent=["c", "a"]) == "ab"


def test_the_user(api, passing):
    api.post("users", [{"user_id": "ann", "size": 38.0, "budget": "100", "brands": ["Bolt", "X"]}])
    assert passing("size=$user.size", user_id="ann") == "ab"
    assert passing("size=$user.size", user_id="ann", feature=["size=M"]) == "bc"
    assert passing("price<=$user.budget", user_id="ann") == "ab"
    assert passing("brand=$user.brands", user_id="ann") == "c"
    assert passing("out>$user.joined", feature=["joined=2020-05-01"]) == "e"
    assert passing("vegan=$user.vegan", feature=["vegan=True"]) == "e"


def test_a_missing_value_lets_nothing_through_but_by_not_equal(passing):
    assert passing("price<=$user.budget") == passing("size=$user.size") == ""
    assert passing("price<=$user.budget", feature=["budget=lots"]) == ""
    assert passing("brand=$item.brand", recent=["d"]) == ""
    assert passing("price<2*$item.price", recent=["e"]) == ""
    assert passing("size!=$user.size") == "abcde"


def test_an_edit_shows_on_both_sides_at_once(api, passing):
    assert passing("brand=$item.brand", recent=["a"]) == "ab"
    api.post("items", [{"item_id": "a", "brand": "Bolt"}, {"item_id": "f", "brand": ["Bolt"]}])
    assert passing("brand=$item.brand", recent=["a"]) == "acf"
    api.post("items", [{"item_id": "c", "brand": None}])
    assert (passing("brand=Bolt"), passing("brand=Acme")) == ("af", "b")


def test_a_scenario_filters_and_boosts_by_them(api, passing):
    boost = {"attribute": ["brand=$user.brand"], "factor": 5}
    rules = {"attribute": ["price>=0.5*$item.price", "price<=2*$item.price"], "boosts": [boost]}
    api.post("scenarios", {"name": "like-this", "rules": rules})
    answer = api.get("similar-items", item_id="a", scenario="like-this", feature=["brand=Bolt"])
    assert (ids(answer)[0], sorted(ids(answer))) == ("c", ["b", "c", "d"])


def test_a_stored_rule_that_would_now_be_refused_is_still_plain_text(api, passing):
    Scenario.objects.create(name="old", rules={"attribute": ["promo=$user special"]})
    api.post("items", [{"item_id": "c", "promo": "$user special"}])
    assert passing(scenario="old") == "c"


@given(st.lists(st.dictionaries(st.integers(0, 7), st.lists(st.integers(1, 4), max_size=3))))
@settings(derandomize=True, max_examples=100, deadline=None)
def test_labels_follow_any_changes(writes):
    labels, truth = unread(as_labels("tags")), {}
    for write in writes:
        truth |= write
        size = max(truth, default=-1) + 1
        # An item without labels is read as having the code 0.
        read = [(item, code_of(str(n)) if n else 0) for item in write for n in write[item] or [0]]
        labels = labels.changed(*np.array(read, np.int64).reshape(-1, 2).T, size)
        for n in range(1, 5):
            having = labels.having([code_of(str(n))]).nonzero()[0].tolist()
            assert having == sorted(item for item in truth if n in truth[item])


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ("brand=$item", "as in $item.brand"),
        ("size=$usr.size", "as in $item.brand"),
        ("brand=$Item.brand", "as in $item.brand"),
        ("price<=$item.price*1.3", "factor first"),
        ("price<=$item.price+5", "factor first"),
        ("out<=$item.out-30d", "factor first"),
        ("price<=1,3*$item.price", "price<=1.3*$item.price"),
        ("price=2*$item.price", "price<=1.3*$item.price"),
        ("brand=$item.brand", "about no item"),
    ],
)
def test_a_mistake_is_named(api, condition, advice):
    response = api.send("GET", "recommendations", attribute=condition)
    assert response.status_code == 400
    assert advice in response.json()["detail"]
