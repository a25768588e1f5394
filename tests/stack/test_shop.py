"""A small shop's pages, through the Python client on a real stack."""

from datetime import UTC, datetime

import pytest
from ppsr_client import Client

from tests import orders

pytestmark = pytest.mark.slow

# In the invented shop, i41 follows i40 in every order, and i43 follows i42.
SIZES = ["i41", "i90", "i91"]


@pytest.fixture
def ppsr(stack):
    shop = stack.status()["recommender"]
    with Client(shop["url"], shop["api_key"], timeout=60, trust_env=False) as client:
        yield client


def test_a_guest_browses_fills_a_cart_signs_in_buys_and_returns(stack, ppsr):
    ppsr.write("items", [item | {"price": 5} for item in orders.items()])
    ppsr.write("items", [{"item_id": size, "group_id": "jersey"} for size in SIZES])
    ppsr.write("feedback", orders.feedback())
    stack.run("train")
    home = {"pins": [{"item_id": "i40", "position": 2}], "seen_types": ["purchase"]}
    ppsr.call("POST", "scenarios", {"name": "home", "rules": home})
    variants = [{"name": "a"}, {"name": "b"}]
    ppsr.call("POST", "experiments", {"name": "same", "scenario": "home", "variants": variants})

    front = ppsr.recommend(user_id="cookie", scenario="home", fields=["price"])
    assert front.item_ids[:2] == [f"i{orders.RISING}", "i40"]
    assert (front.items[1].source, front.items[1].fields) == ("pinned", {"price": 5})
    ppsr.write("feedback", [front.feedback(front.items[1], "click")])

    assert ppsr.similar("i40", user_id="cookie").item_ids[0] == "i41"
    assert not {*ppsr.similar("i41", n=200).item_ids} & {*SIZES}
    ppsr.write(
        "feedback", [{"user_id": "cookie", "item_id": i, "type": "cart"} for i in ("i40", "i42")]
    )
    assert set(ppsr.bought_together("i40", "i42", n=2).item_ids) == {"i41", "i43"}
    assert set(ppsr.recommend(user_id="cookie", recent=["i40", "i42"], n=2).item_ids) == {
        "i41",
        "i43",
    }

    ppsr.merge_users("cookie", "ann")
    assert list(ppsr.read("users", user_id="cookie")) == []
    signed_in = ppsr.recommend(user_id="ann", scenario="home")
    assert signed_in.variant == front.variant
    assert {"i40", "i43"} <= set(signed_in.item_ids), "only a purchase counts as seen here"
    assert ppsr.buy_again(user_id="ann").items == []

    line = {"user_id": "ann", "type": "purchase", "order_id": "1", "price": 5, "quantity": 2}
    line["timestamp"] = datetime.now(UTC)
    ppsr.write("feedback", [line | {"item_id": item} for item in ("i40", "i41")])
    assert set(ppsr.buy_again(user_id="ann").item_ids) == {"i40", "i41"}
    assert not {"i40", *SIZES} & set(ppsr.recommend(user_id="ann", scenario="home", n=200).item_ids)

    def revenue():
        (result,) = ppsr.call("GET", "experiments", name="same")["results"]
        (own,) = (each for each in result["variants"] if each["name"] == front.variant)
        return [each["revenue_per_user"]["value"] for each in (own, own["credited"])]

    # No answer of the experiment led to i41.
    stack.eventually(lambda: revenue() == [20, 10])
    returned = {"item_id": "i40", "quantity": -2, "timestamp": datetime.now(UTC)}
    ppsr.write("feedback", [line | returned])
    assert ppsr.buy_again(user_id="ann").item_ids == ["i41"]
    stack.eventually(lambda: revenue() == [10, 0])
