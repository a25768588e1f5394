"""Bought together, buy again, variants, dates, fields, POST and merging users."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from recommender.models import Erasure, User
from tests.shop import likes


def bought(user, order, *items, days_ago=0):
    at = {"timestamp": int(time.time()) - days_ago * 86_400, "order_id": order, "type": "purchase"}
    return likes(user, *items, **at)


def test_bought_together_goes_by_orders_and_not_by_views(shop, train):
    for n in range(3):
        shop.post("feedback", bought(f"u{n}", f"a{n}", "food-1", "space-1", days_ago=n))
        shop.post("feedback", likes(f"u{n}", "food-1", "space-5", type="view", timestamp=2e9 / 2))
    shop.post("feedback", bought("u0", "b", "food-2", "space-2", days_ago=9))
    assert shop.ids("bought-together", item_id="food-1", fallback=False) == []
    train()
    assert shop.ids("bought-together", item_id="food-1", fallback=False) == ["space-1"]
    cart = shop.get("bought-together", item_id=["food-1", "food-2", "gone"], n=2)["items"]
    assert [item["item_id"] for item in cart] == ["space-1", "space-2"]
    assert shop.records("items", item_id="food-2")[0]["title"] in cart[1]["reason"]
    assert shop.send("GET", "bought-together", item_id="gone").status_code == 404
    assert shop.send("GET", "bought-together").status_code == 400


def test_buy_again_has_what_was_kept_with_the_most_due_first(shop):
    days = {"food-1": (22, 15, 8), "food-2": (121, 91, 61, 31, 1), "food-3": (3,), "food-4": (50,)}
    for item, ages in days.items():
        for age in ages:
            shop.post("feedback", bought("ann", f"o{age}", item, days_ago=age))
    shop.post("feedback", likes("ann", "food-4", type="return") + likes("ann", "food-5"))
    listed = shop.ids("buy-again", user_id="ann")
    assert (listed[0], sorted(listed)) == ("food-1", ["food-1", "food-2", "food-3"])
    assert shop.ids("buy-again", user_id="stranger") == []
    assert shop.send("GET", "buy-again").status_code == 400


def test_a_list_has_one_variant_of_a_product_and_none_of_what_the_user_has(trained):
    sizes = ["space-1", "space-2", "space-3"]
    trained.post("items", [{"item_id": size, "group_id": "jersey"} for size in sizes])
    trained.post("feedback", likes("ann", "space-2", type="purchase"))

    def variants(route="recommendations", **query):
        return [item for item in trained.ids(route, n=100, **query) if item in sizes]

    assert len(variants()) == len(variants("popular-items")) == 1
    assert variants(user_id="ann") == variants(recent="space-1") == []
    assert variants("similar-items", item_id="space-1") == []
    assert variants(user_id="ann", include_seen=True) == ["space-2"]
    assert len(trained.post("rerank", {"item_ids": sizes})["items"]) == 3
    paged, cursor = [], {}
    while page := cursor.get("cursor", True) and trained.get("recommendations", n=4, **cursor):
        paged += [item["item_id"] for item in page["items"]]
        cursor = {"cursor": page["next_cursor"]}
    assert paged == trained.ids(n=100)


def test_conditions_compare_dates(api):
    now = datetime.now(UTC)
    dates = {
        "a": "2020-03-01",
        "b": "2020-03-01T18:00:00+02:00",
        "c": (now - timedelta(days=2)).isoformat(),
        "d": "2099-03-01",
        "e": "2020-13-45",
        "f": 2020,
    }
    api.post("items", [{"item_id": name, "out": date} for name, date in dates.items()])
    expected = {
        "out<=now": "abc",
        "out>now": "d",
        "out>=now-3d": "cd",
        "out<now+1h": "abc",
        "out<=2020-03-01": "ab",
        "out>2020-03-01": "cd",
        "out<2020-03-01T16:00Z": "a",
        "out>2000": "f",
    }
    assert {each: "".join(api.ids(attribute=each)) for each in expected} == expected
    api.post(
        "items", [{"item_id": "d", "out": "2021-01-01"}, {"item_id": "g", "out": "2021-01-01"}]
    )
    assert "".join(api.ids(attribute="out<=now")) == "abcdg"
    for bad in ("out<soon", "out<2020-13-45"):
        assert api.send("GET", "recommendations", attribute=bad).status_code == 400


def test_fields_add_attributes_to_each_item(api):
    api.post(
        "items", [{"item_id": "a", "price": 9.5, "tags": ["new"], "cost": 4}, {"item_id": "b"}]
    )
    a, b = api.get("recommendations", fields=["price", "tags"])["items"]
    assert (a["price"], a["tags"], b["price"], "cost" in a) == (9.5, ["new"], None, False)
    assert api.send("GET", "recommendations", fields="score").status_code == 400


@pytest.mark.parametrize("route", ["recommendations", "popular-items", "trending-items"])
def test_post_gives_the_same_list_and_takes_more(shop, route):
    exclude = ["food-0", *(f"{n:036}" for n in range(999))]
    posted = shop.post(route, {"exclude": exclude, "n": 5})["items"]
    assert posted == shop.get(route, exclude="food-0", n=5)["items"] != []


def test_a_merge_moves_the_history_once_and_erases_the_guest(shop):
    shop.post(
        "users", [{"user_id": "guest", "age": 1, "country": "NG"}, {"user_id": "ann", "age": 40}]
    )
    shop.post(
        "feedback", likes("ann", "food-1", type="play", value=5) + bought("ann", "o1", "food-2")
    )
    shop.post(
        "feedback", likes("guest", "food-1", type="play", value=2) + bought("guest", "o2", "food-2")
    )
    shop.get("recommendations", user_id="guest")
    for moved in (2, 0):
        assert shop.post("users/merge", {"from": "guest", "into": "ann"}) == {"moved": moved}
    rows = shop.records("feedback", user_id="ann")
    assert [(row["value"], row["count"]) for row in rows] == [(5, 1), (1, 2)]
    exported = shop.get("users/export", user_id="ann")
    assert (exported["users"][0]["age"], exported["users"][0]["country"]) == (40, "NG")
    assert len(exported["answers"]) == 1
    assert not User.objects.filter(external_id="guest").exists()
    assert not Erasure.objects.exists(), "no model has to go, since nothing was withdrawn"

    shop.post("users/merge", {"from": "ann", "into": "new"})
    assert len(shop.records("feedback", user_id="new")) == 2
    assert shop.send("POST", "users/merge", {"from": "new", "into": "new"}).status_code == 400
