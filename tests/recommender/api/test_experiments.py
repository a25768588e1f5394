import time
from datetime import timedelta

import pytest
from django.db.models.functions import Now

from recommender import retention
from recommender.models import Answer
from recommender.scenarios.models import Assignment
from tests.shop import likes

VARIANTS = [{"name": "old"}, {"name": "new", "rules": {"pins": [{"item_id": "b"}]}}]
PLAN = {"name": "pin", "scenario": "home", "variants": VARIANTS}


@pytest.fixture
def api(api):
    api.post("items", [{"item_id": name} for name in "abc"])
    api.post("feedback", [row for n in range(9) for row in likes(f"fan{n}", "a")])
    api.post("scenarios", {"name": "home", "rules": {"exclude": ["c"]}})
    api.post("experiments", PLAN)
    return api


def shown(api, user):
    return api.get("recommendations", scenario="home", user_id=user)


def user_in(api, variant, prefix="u"):
    """A user who gets that variant. Those who were tried before are erased."""
    for n in range(99):
        if (answer := shown(api, f"{prefix}{n}"))["variant"] == variant:
            return f"{prefix}{n}", answer["answer_id"]
        api.delete("users", user_id=f"{prefix}{n}")
    raise AssertionError


def results(api):
    return {each["name"]: each for each in api.records("experiments")[0]["variants"]}


def test_a_user_keeps_their_variant_and_counts_once(api):
    first = {f"u{n}": shown(api, f"u{n}") for n in range(20)}
    for user, answer in first.items():
        assert shown(api, user)["variant"] == answer["variant"]
        listed = [item["item_id"] for item in answer["items"]]
        assert listed == (["b", "a"] if answer["variant"] == "new" else ["a", "b"])
    counts = [each["users"] for each in results(api).values()]
    assert sum(counts) == 20
    assert min(counts) > 3
    assert "variant" not in api.get("recommendations", scenario="home")
    assert api.records("experiments")[0]["advice"].startswith("Wait.")


def test_what_follows_from_an_answer_is_credited_to_it_and_outlives_the_log(api):
    user, answer_id = user_in(api, "new")
    shown(api, user)
    now = time.time()
    order = {"type": "purchase", "order_id": "o", "quantity": 3, "price": 10, "timestamp": now + 9}
    api.post("feedback", likes(user, "c", type="cart", answer_id=answer_id))
    assert results(api)["new"]["cart"]["value"] == 0, "the answer did not show that item"
    api.post("feedback", likes(user, "b", type="click", answer_id=answer_id))
    api.post("feedback", likes(user, "b", type="cart") + likes(user, "a", "b", **order))
    api.post("feedback", likes(user, "b", type="return", timestamp=now + 99))

    def figures():
        new = results(api)["new"]
        return [new[name]["value"] for name in ("click", "cart", "purchase", "revenue_per_user")]

    assert figures() == [1, 1, 1, 20]
    Answer.objects.update(created_at=Now() - timedelta(days=400))
    retention.prune()
    assert (Answer.objects.count(), figures()) == (1, [1, 1, 1, 20])
    api.post("experiments/end", {"name": "pin"})
    retention.prune()
    assert (Answer.objects.count(), figures()) == (0, [1, 1, 1, 20])


def test_a_merged_user_keeps_their_variant_or_inherits_one(api):
    guest, answer_id = user_in(api, "new", "guest")
    api.post("feedback", likes(guest, "b", type="click", answer_id=answer_id))
    would_be_old, _ = user_in(api, "old")
    api.delete("users", user_id=would_be_old)
    api.post("users/merge", {"from": guest, "into": would_be_old})
    assert shown(api, would_be_old)["variant"] == "new"
    assert results(api)["new"]["click"]["value"] == 1

    keeper, _ = user_in(api, "old", "keeper")
    api.post("users/merge", {"from": would_be_old, "into": keeper})
    assert api.get("users/export", user_id=keeper)["experiments"] == {"pin": "old"}
    assert (results(api)["old"]["click"]["value"], results(api)["new"]["users"]) == (0, 0)
    api.delete("users", user_id=keeper)
    assert not Assignment.objects.exists()


def test_adopting_a_variant_makes_its_rules_everyones(api):
    for _ in range(2):
        assert api.post("experiments/end", {"name": "pin", "adopt": "new"})["adopted"] == "new"
    assert api.records("scenarios")[0]["rules"] == {"exclude": ["c"], "pins": [{"item_id": "b"}]}
    assert {api.ids(scenario="home", user_id=f"u{n}")[0] for n in range(9)} == {"b"}
    assert "variant" not in shown(api, "u0")


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("experiments", PLAN | {"name": "second"}, "pin is running"),
        ("experiments", PLAN | {"metric": "cart"}, "already another experiment"),
        ("experiments", PLAN | {"scenario": "cart"}, "no scenario"),
        ("experiments", PLAN | {"variants": VARIANTS[:1]}, "length >= 2"),
        ("experiments", PLAN | {"variants": VARIANTS[:1] * 2}, "same name"),
        ("scenarios", {"name": "home", "rules": {"exclude": ["b"]}}, "In the variant new"),
        ("experiments/end", {"name": "pin", "adopt": "other"}, "not a variant"),
    ],
)
def test_what_cannot_be_is_refused_with_its_cause(api, route, body, cause):
    assert api.post("experiments", PLAN)["name"] == "pin", "starting it again is harmless"
    assert cause in api.send("POST", route, body).json()["detail"]
    assert "End that first" in api.send("DELETE", "scenarios", name="home").json()["detail"]
