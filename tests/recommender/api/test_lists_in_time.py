"""Lists for customers who come again, with and without times to learn from."""

import io
import json

import pytest
from django.core.management import call_command

from tests import orders
from tests.shop import likes

pytestmark = pytest.mark.slow


def test_a_shop_with_orders_is_served_and_evaluated_in_time(api, train, tmp_path):
    api.post("items", orders.items())
    api.post("feedback", orders.feedback())
    train()
    assert api.ids(n=1) == [f"i{orders.RISING}"]
    staple = f"i{orders.staple(3)}"
    assert staple not in api.ids(user_id="u3", n=200)
    ranked = api.post("rerank", {"user_id": "u3", "item_ids": [f"i{n}" for n in range(50)]})
    assert (ranked["items"][0]["item_id"], ranked["items"][0]["source"]) == (staple, "repeat")
    (after,) = api.get("recommendations", recent=["i90", "i40"], n=1)["items"]
    assert after["item_id"] == "i41"
    assert "“N40”" in after["reason"]

    call_command("evaluate", out=tmp_path, stdout=io.StringIO(), stderr=io.StringIO())
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["facts"]["Split"] == "In time"
    rows = report["sections"][0]["tables"]["Against the best plain baseline"]
    rivals = {row["Question"]: row["Best baseline"] for row in rows}
    assert (rivals["no history"], rivals["next order"]) == ("Bestsellers", "Buy again")
    assert all(row["Blend"]["mean"] > 0.9 * row["Its NDCG"]["mean"] for row in rows)

    # New feedback counts at once: the user's own, and everyone's in what is popular.
    api.post("feedback", [{"user_id": "new", "item_id": "i60", "type": "cart"}])
    assert api.ids(user_id="new", n=1) == ["i61"]
    rush = [{"user_id": f"r{n}", "item_id": "i77", "order_id": f"r{n}"} for n in range(400)]
    api.post("feedback", [line | {"type": "purchase"} for line in rush])
    assert api.ids(n=1) == ["i77"]


def test_without_usable_times_what_was_bought_again_still_leads_a_rerank(shop):
    lines = [("food-7", n) for n in range(5)] + [("space-9", n) for n in range(3)]
    shop.post(
        "feedback",
        [{"user_id": "ann", "item_id": i, "type": "purchase", "order_id": n} for i, n in lines],
    )
    every = [item["item_id"] for item in shop.records("items")]
    ranked = shop.post("rerank", {"user_id": "ann", "item_ids": every})["items"]
    assert [item["item_id"] for item in ranked[:2]] == ["food-7", "space-9"]


def test_without_usable_times_recent_still_outweighs_a_long_history(trained):
    trained.post("feedback", likes("ann", *(f"food-{n}" for n in range(7))))
    assert trained.ids(user_id="ann", n=1)[0].startswith("food")
    assert all(
        item.startswith("space") for item in trained.ids(user_id="ann", recent="space-1", n=3)
    )
