"""Every route and every parameter, as a browser's key, a guest's token and a user's token."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from ppsr_site.settings import recommender as defaults
from recommender.api import urls
from recommender.api.lists import LIST_VIEWS
from recommender.api.parameters import PageParameters, TopValuesParameters
from recommender.tables import FEEDBACK
from tests.shop import ids, likes

ASKING = {route: view.query for route, view in LIST_VIEWS.items()}
ASKING["top-values"] = TopValuesParameters
REQUIRED = {
    "similar-items": {"item_id": "space-0"},
    "bought-together": {"item_id": ["space-0"]},
    "rerank": {"item_ids": ["space-1", "food-1"]},
    "top-values": {"by": "price"},
}
OPEN_TO_A_KEY = {(method, route) for route in ASKING for method in ("GET", "HEAD", "POST")}
OPEN_TO_A_KEY -= {("GET", "rerank"), ("HEAD", "rerank")}
OPEN_TO_A_KEY |= {("POST", "page")}
OPEN_TO_A_TOKEN = OPEN_TO_A_KEY | {
    *(("POST", route) for route in ("feedback", "connections/start", "connections/finish")),
    *((method, "connections") for method in ("GET", "HEAD", "DELETE")),
}
OPEN = {
    "visitor": OPEN_TO_A_KEY | {("POST", "tokens")},
    "guest": OPEN_TO_A_TOKEN,
    "user": OPEN_TO_A_TOKEN | {("POST", "tokens/merge")},
}

# A new parameter fails the tests until it is in one of these two.
HARMLESS = {
    "recent": ["space-2"],
    "n": 3,
    "category": ["space"],
    "exclude": ["space-3"],
    "include_seen": True,
    "variety": 0.5,
    "scenario": "home",
    "elsewhere": 1,
    "fallback": False,
    "days": 30,
    "item_id": None,
    "item_ids": None,
    "relevance": [1, 2],
}
# For each: a value that is allowed, and those that are not.
GUARDED = {
    "user_id": (None, ["food-fan-1", "nobody", "ANN"]),
    "cursor": (None, []),
    "fields": (["price", "categories"], [["cost"], ["price", "tags"], ["description"], ["Price"]]),
    "feature": (["price=3"], [["budget=3"]]),
    "by": ("categories", ["cost", "tags", "group_id"]),
    "attribute": (
        ["price<=2*$item.price", "categories!=food", "price>=$user.price"],
        [
            *(["cost<5"], ["cost=5"], ["cost!=5"], [" cost >= 5"], ["tags=soup"], ["group_id=a"]),
            *(["price<$item.cost"], ["price<2* $item. cost"], ["price=$user.income"]),
            ["price<100", "no_such_attribute=1"],
        ],
    ),
}


def test_a_page_is_refused_everywhere_but_on_the_routes_that_are_meant_for_it(page):
    routes = [str(each.pattern) for each in urls.urlpatterns]
    admitted = {
        (method, route)
        for route in routes
        for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
        if page.send(method, route, [] if route == "feedback" else {}).status_code not in (403, 405)
    }
    assert admitted == OPEN[page.kind]
    for path in ("/metrics", "/metrics/attention"):
        assert page.client.get(path).status_code == 403
    assert page.client.get("/admin/").status_code == 302


def ways_to_ask(page, route, given):
    """The responses by POST, by GET and as a row of a page."""
    asked = {"recent": ["space-1"]} | REQUIRED.get(route, {}) | given
    yield page.send("POST", route, asked)
    if route != "rerank":
        yield page.send("GET", route, **asked)
    if route in LIST_VIEWS:
        person = {name: asked.pop(name) for name in PageParameters().fields if name in asked}
        rows = [{"route": "popular-items", "n": 1}, {"route": route} | asked]
        yield page.send("POST", "page", person | {"rows": rows})


@pytest.mark.slow
def test_no_parameter_reaches_another_user_or_a_private_attribute(pages, page, settings):
    settings.PPSR_BROWSER = type(settings.PPSR_BROWSER)(10**6, 10**6)
    pages.server.post("items", [{"item_id": f"space-{n}", "cost": 7777 + n} for n in range(12)])
    pages.server.post("scenarios", {"name": "home", "rules": {"attribute": ["cost>0"]}})
    assert set(PageParameters().fields) <= {"rows", *HARMLESS, *GUARDED}
    for route, query in ASKING.items():
        if (route, page.kind) == ("buy-again", "visitor"):
            assert page.send("GET", route).status_code == 400
            assert page.send("GET", route, user_id="food-fan-1").status_code == 403
            continue
        for name in query().fields:
            allowed, refused = GUARDED[name] if name in GUARDED else (HARMLESS[name], [])
            for response in ways_to_ask(page, route, {} if allowed is None else {name: allowed}):
                assert response.status_code == 200, (route, name, response.text)
                assert not re.search("cost|-fan-", response.text)
            for value in refused:
                statuses = {each.status_code for each in ways_to_ask(page, route, {name: value})}
                assert statuses == {403}, (route, name, value)


def test_no_attribute_is_public_by_default(pages, page, settings):
    settings.PPSR_PUBLIC_ATTRIBUTES = defaults.PPSR_PUBLIC_ATTRIBUTES
    refused = page.send("GET", "popular-items", fields="price")
    assert refused.status_code == 403
    assert "'price', which is not in PPSR_PUBLIC_ATTRIBUTES" in refused.json()["detail"]


def test_a_token_gets_its_users_list_and_no_others_next_page(pages, train):
    train(clusters=2)
    own = pages.server.get("recommendations", user_id="food-fan-1", n=3)
    assert ids(own) != pages.server.ids(n=3)
    assert pages.user("food-fan-1").ids(n=3) == ids(own)
    assert pages.user("food-fan-1").ids(n=3, user_id=["space-fan-1", "food-fan-1"]) == ids(own)
    for other in (pages.visitor(), pages.guest(), pages.user("space-fan-1")):
        refused = other.send("GET", "recommendations", cursor=own["next_cursor"])
        assert refused.json()["code"] == "bad_cursor"


def test_a_page_sees_neither_the_votes_nor_a_private_date(pages, page, settings):
    pages.server.post("items", [{"item_id": "food-1", "published": "1999-05-06"}])
    for route in ("recommendations", "popular-items", "trending-items", "newest-items"):
        answer = page.get(route, n=100)
        assert [item["score"] for item in answer["items"][:2]] == [1, 0.5]
        assert "1999-05" not in str(answer)
    settings.PPSR_PUBLIC_ATTRIBUTES = ["published"]
    assert "1999-05-06" in page.get("newest-items", n=100)["items"][-1]["reason"]


@pytest.mark.parametrize("kind", ["guest", "user"])
def test_a_token_sends_only_its_own_harmless_feedback(pages, kind):
    page = pages.guest() if kind == "guest" else pages.user("ann")
    now = datetime.now(UTC)
    allowed = {
        "user_id": page.user_id,
        "item_id": "food-1",
        "type": "cart",
        "value": 1,
        "quantity": 2,
        "timestamp": now.isoformat(),
        "answer_id": page.get("popular-items")["answer_id"],
    }
    refused = [{field.name: "1"} for field in FEEDBACK.fields if field.name not in allowed]
    refused += [{"type": each} for each in ("purchase", "return", " Purchase", "RETURN")]
    refused += [{"user_id": "food-fan-1"}, {"user_id": ["ann"]}, {"Type": "purchase"}]
    refused += [{"timestamp": str(now + timedelta(days=days))} for days in (-8, 0.01)]
    for change in refused:
        response = page.send("POST", "feedback", [allowed, allowed | change])
        assert response.status_code == 403, change
        assert [(each["row"], each["field"]) for each in response.json()["errors"]] == [
            (1, *change)
        ]
    for bad in ({"quantity": -1}, {"timestamp": "soon"}, {"type": 7}, {"item_id": "none"}):
        assert page.send("POST", "feedback", [allowed | bad]).status_code == 400
    assert page.send("POST", "feedback", [7]).status_code == 400
    assert page.send("POST", "feedback", [allowed] * 101).status_code == 413
    assert pages.server.records("feedback", user_id=page.user_id) == []

    assert page.post("feedback", [allowed, {"item_id": "food-2"}])["created"] == 2
    assert len(pages.server.records("feedback", user_id=page.user_id)) == 2


def test_an_event_from_a_wrong_clock_gets_the_right_time_and_counts_once(pages):
    shown = datetime.now(UTC) + timedelta(days=400)
    guest = pages.guest(**{"PPSR-Clock": str(round(shown.timestamp() * 1000))})
    event = {"item_id": "food-1", "type": "view", "timestamp": shown.isoformat()}
    assert [guest.post("feedback", [event])["created"] for _ in range(2)] == [1, 0]
    (stored,) = pages.server.records("feedback", user_id=guest.user_id)
    assert datetime.fromisoformat(stored["timestamp"]) == shown - timedelta(days=400)


def test_a_token_sees_and_ends_only_its_own_connection(pages):
    pages.server.post("users", [{"user_id": "bob", "social_id": "b"}])
    pages.server.post("feedback", likes("ann", "food-1"))
    ann = pages.user("ann")
    for method, route, body in [
        ("GET", "connections", None),
        ("DELETE", "connections", None),
        ("POST", "connections/start", {"return_to": "https://shop.example/"}),
        ("POST", "connections/finish", {"state": "s", "code": "c"}),
    ]:
        named = {"body": body | {"user_id": "bob"}} if body else {"user_id": "bob"}
        assert ann.send(method, route, **named).status_code == 403
    ann.delete("connections")
    assert ann.get("connections") == {"connected": False}
    assert pages.user("bob").get("connections") == {"connected": True}
