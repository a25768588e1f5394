"""New arrivals, a user's brands, variety, a search's relevance and an item's audience."""

import pytest

from recommender.models import Answer
from tests.api import Api
from tests.shop import book, ids, likes, shelves


def test_new_arrivals_go_by_when_their_product_was_published_or_else_created(api):
    def published(item_id, day, **more):
        return {"item_id": item_id, "published": day} | more

    api.post("items", [published("2020", "2020-01-01"), published("soon", "2999-01-01")])
    api.post("items", [published("flag", True), published("small", "2019-03-01", group_id="shoe")])
    api.post("items", [published("2021", "2021-06-01T12:00:00Z")])
    assert api.ids("newest-items") == ["flag", "2021", "2020", "small"]

    api.post("items", [{"item_id": "large", "group_id": "shoe"}, {"item_id": "today"}])
    api.post("feedback", likes("ann", "large"))
    answer = api.get("newest-items")
    assert ids(answer) == ["today", "flag", "2021", "2020", "large"]
    assert answer["items"][-1]["reason"] == "In the catalogue since 2019-03-01"
    api.post(
        "items", [published("soon", "2022-01-01"), published("today", "0001-01-01T00:00+01:00")]
    )
    assert api.ids("newest-items", user_id="ann") == ["flag", "soon", "2021", "2020", "today"]


def values(api, **query):
    return [each["value"] for each in api.get("top-values", **query)["values"]]


def test_a_users_own_brands_lead_and_a_disliked_one_is_left_out(shop):
    brands = {1: "Acme", 2: "Acme", 3: 7, 4: "7", 5: "Bolt", 6: "Cog", 7: "Dud", 8: ""}
    shop.post("items", [book("space", number, brand=brand) for number, brand in brands.items()])
    shop.post("feedback", likes("ann", "space-1", "space-2", "space-3", "space-4", "space-5"))
    shop.post("feedback", likes("ann", "space-4", type="view"))
    shop.post("feedback", likes("ann", "space-7", type="dislike"))
    found = values(shop, by="brand", user_id="ann")
    assert ({str(each) for each in found[:2]}, found[2:]) == ({"Acme", "7"}, ["Bolt", "Cog"])
    assert values(shop, by="brand", user_id="ann", attribute="price>4", n=1) == ["Bolt"]
    assert values(shop, by="colour", user_id="ann") == []
    assert not Answer.objects.exists()


def test_a_visitors_categories_follow_what_they_look_at(trained):
    for shelf, other in (("food", "space"), ("space", "food")):
        found = values(trained, by="category", recent=[f"{shelf}-3"])
        assert found.index(shelf) < found.index(other)
    assert set(values(trained, by="categories")) == {"food", "space", "odd", "even"}


def test_variety_mixes_the_shelves_and_keeps_the_best_item_first(trained):
    query = {"user_id": "space-fan-1", "n": 4}
    plain = trained.ids(**query)
    assert shelves(plain) == {"space"}
    assert trained.ids(**query, variety=0) == plain
    varied = trained.ids(**query, variety=0.9)
    assert (varied[0], shelves(varied)) == (plain[0], {"space", "food"})

    trained.post("scenarios", {"name": "mixed", "rules": {"variety": 0.9}})
    assert trained.ids(**query, scenario="mixed") == varied
    assert trained.ids(**query, scenario="mixed", variety=0) == plain


def test_variety_loses_no_item(trained, ask):
    trained.post("items", [book("space", n, group_id="set") for n in (1, 2, 50)])
    assert len(set(ids(ask(variety=1)))) == len(ids(ask()))


@pytest.mark.parametrize("variety", [-0.1, 50, "much", "nan"])
def test_variety_is_from_0_to_1(api, variety):
    assert api.send("GET", "recommendations", variety=variety).status_code == 400


def test_taste_orders_a_searchs_near_ties_and_never_outweighs_twice_the_relevance(trained):
    def reranked(user_id, *relevance, **more):
        body = {"item_ids": ["gone", "food-11", "space-11"], "relevance": [1e9, *relevance]}
        return ids(trained.post("rerank", body | {"user_id": user_id} | more))[0]

    for scale in (0.001, 1000):
        assert reranked("space-fan-1", 10 * scale, 9.9 * scale) == "space-11"
        assert reranked("food-fan-1", 9.9 * scale, 10 * scale) == "food-11"
        assert reranked("space-fan-1", 10 * scale, 4.9 * scale) == "food-11"
    assert reranked("space-fan-1", 0, 0) == reranked("space-fan-1", -1, -1.01) == "space-11"
    assert reranked("space-fan-1", -1, -3) == "food-11"

    boosts = [{"category": ["space"], "factor": 10}]
    trained.post("scenarios", {"name": "search", "rules": {"boosts": boosts}})
    assert reranked("food-fan-1", 10, 4, scenario="search") == "space-11"
    response = trained.send("POST", "rerank", {"item_ids": ["a", "b"], "relevance": [1]})
    assert "one for each" in response.json()["detail"]


def audience(api, item_id, **query):
    return [each["user_id"] for each in api.get("audience", item_id=item_id, **query)["users"]]


def test_a_brand_new_items_audience_is_those_who_like_its_kind(trained):
    trained.post("items", [book("food", 50)])
    found = audience(trained, "food-50", n=12)
    assert (len(found), shelves(found)) == (12, {"food"})


def test_an_audience_leaves_out_who_knows_any_variant_and_who_is_erased(trained):
    trained.post("items", [book("food", n, group_id="set", hidden=True) for n in (50, 51)])
    trained.post("feedback", likes("food-fan-1", "food-51", type="dislike"))
    trained.post("feedback", likes("food-fan-2", "food-51", type="purchase"))
    trained.post("feedback", likes("looker", "food-50", type="cart"))
    trained.delete("users", user_id="food-fan-3")
    special = {"food-fan-1", "food-fan-2", "food-fan-3", "looker", "food-fan-4"}
    assert special & {*audience(trained, "food-50")} == {"food-fan-4"}
    with_seen = audience(trained, "food-50", include_seen=True)
    assert special & {*with_seen} == {"food-fan-2", "looker", "food-fan-4"}


def test_an_audience_needs_the_read_scope_a_known_item_and_a_model(shop):
    assert Api.with_key(["recommend"]).send("GET", "audience", item_id="food-1").status_code == 403
    assert shop.send("GET", "audience", item_id="gone").status_code == 404
    assert audience(shop, "food-1") == []
