import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from django.apps import apps
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Case, Value, When
from django.db.models.functions import Now

from recommender import retention
from recommender.models import Answer, User
from recommender.scenarios.models import Assignment
from tests.backups import run
from tests.shop import experiment_result, likes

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
    return {each["name"]: each for each in experiment_result(api)["variants"]}


def credited(api, measure):
    return results(api)["new"]["credited"][measure]["value"]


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
    assert credited(api, "cart") == 0, "the answer did not show that item"
    api.post("feedback", likes(user, "b", type="click", answer_id=answer_id))
    api.post("feedback", likes(user, "b", type="cart") + likes(user, "a", "b", **order))
    api.post("feedback", likes(user, "b", type="return", timestamp=now + 99))

    def figures():
        return [credited(api, name) for name in ("click", "cart", "purchase", "revenue_per_user")]

    assert figures() == [1, 1, 1, 20]
    Answer.objects.update(created_at=Now() - timedelta(days=400))
    retention.prune()
    assert (Answer.objects.count(), figures()) == (1, [1, 1, 1, 20])
    api.post("experiments/end", {"name": "pin"})
    api.post("feedback", likes(user, "b", **order | {"order_id": "after the end"}))
    retention.prune()
    assert (Answer.objects.count(), figures()) == (1, [1, 1, 1, 20])
    retention.prune()
    assert (Answer.objects.count(), figures()) == (0, [1, 1, 1, 20])


def test_a_merged_user_keeps_their_variant_or_inherits_one(api):
    guest, answer_id = user_in(api, "new", "guest")
    api.post("feedback", likes(guest, "b", type="click", answer_id=answer_id))
    would_be_old, _ = user_in(api, "old")
    api.delete("users", user_id=would_be_old)
    api.post("users/merge", {"from": guest, "into": would_be_old})
    assert shown(api, would_be_old)["variant"] == "new"
    assert credited(api, "click") == 1

    keeper, _ = user_in(api, "old", "keeper")
    api.post("users/merge", {"from": would_be_old, "into": keeper})
    assert api.get("users/export", user_id=keeper)["experiments"] == {"pin": "old"}
    assert (results(api)["old"]["click"]["value"], results(api)["new"]["users"]) == (1, 0)
    api.delete("users", user_id=keeper)
    assert not Assignment.objects.exists()


@pytest.mark.parametrize("users_variant", ["old", "new"])
def test_a_guest_who_signs_in_counts_the_same_whichever_variant_they_had(api, users_variant):
    guest, answer_id = user_in(api, "new", "guest")
    api.post("feedback", likes(guest, "b", type="purchase", price=9, answer_id=answer_id))
    user, _ = user_in(api, users_variant)
    api.post("users/merge", {"from": guest, "into": user})
    own = results(api)[users_variant]
    assert (own["users"], own["revenue_per_user"]["value"]) == (1, 9)
    assert own["credited"]["revenue_per_user"]["value"] == 0


def test_all_that_follows_the_first_list_counts_and_nothing_before_it(api):
    bought = {"type": "purchase", "price": 100, "quantity": 2}
    api.post("feedback", likes("fan0", "a", **bought))
    variant = shown(api, "fan0")["variant"]
    api.post("feedback", likes("fan0", "c", **bought | {"price": 10}))
    api.post(
        "feedback", likes("fan0", "a", type="return") + likes("fan0", "c", type="return", price=8)
    )
    own = results(api)[variant]
    assert (own["purchase"]["value"], own["revenue_per_user"]["value"]) == (1, 12)
    assert own["credited"]["purchase"]["value"] == 0
    (noted,) = api.get("users/export", user_id="fan0")["assignments"]
    assert (noted["newcomer"], noted["before"]["revenue in 30 days"]) == (False, 200)
    api.post("experiments/end", {"name": "pin"})
    assert results(api)[variant]["revenue_per_user"]["value"] == 12
    assert api.get("users/export", user_id="fan0")["assignments"][0]["before"] == {}


@pytest.mark.parametrize(("stamp", "counted"), [("date", 1), ("second", 1), ("hours early", 0)])
def test_a_purchases_time_is_judged_the_same_with_a_list_and_without(api, stamp, counted):
    (listed, answer_id), (other, _) = user_in(api, "new"), user_in(api, "old", "other")
    now = datetime.now(UTC)
    stamps = {"date": now.date(), "second": now.replace(microsecond=0)}
    at = stamps.get(stamp, now - timedelta(hours=5)).isoformat()
    rows = likes(listed, "b", answer_id=answer_id) + likes(other, "b")
    api.post("feedback", [row | {"type": "purchase", "timestamp": at} for row in rows])
    assert [each["purchase"]["value"] for each in results(api).values()] == [counted] * 2
    assert ("time zone" in str(experiment_result(api)["warnings"])) == (not counted)


@pytest.mark.parametrize(
    ("refund", "revenue"),
    [
        ({}, 40),
        ({"price": -15}, 45),
        ({"order_id": "old", "price": 100}, 60),
        ({"order_id": "new", "line_id": "1"}, 20),
        ({"order_id": "new", "timestamp": datetime.now(UTC).date().isoformat()}, 40),
        ({"order_id": "a credit note", "quantity": 2}, 0),
    ],
)
def test_a_return_refunds_what_it_names_or_else_the_latest_purchase(api, refund, revenue):
    bought = {"user_id": "fan0", "item_id": "b", "type": "purchase"}
    old = {"order_id": "old", "price": 100, "timestamp": time.time() - 5 * 86_400}
    api.post("feedback", [bought | old])
    variant = shown(api, "fan0")["variant"]
    lines = [{"line_id": "1", "price": 40}, {"line_id": "2", "price": 20}]
    api.post("feedback", [bought | {"order_id": "new"} | line for line in lines])
    api.post("feedback", [bought | {"type": "return"} | refund])
    assert results(api)[variant]["revenue_per_user"]["value"] == revenue


def test_a_guest_stays_a_newcomer_when_signing_in_brings_a_past(api):
    guest, _ = user_in(api, "new", "guest")
    api.post("users/merge", {"from": guest, "into": "fan0"})
    shown(api, "fan1")
    api.post("feedback", likes("fan0", "b", type="cart") + likes("fan1", "b", type="purchase"))
    old, new = experiment_result(api)["newcomers"]["variants"]
    assert (old["users"], new["users"], new["cart"]["value"], new["purchase"]["value"]) == (
        0,
        1,
        1,
        0,
    )


def restart(api, **changes):
    api.delete("experiments", name="pin")
    return api.post("experiments", PLAN | changes)


def test_a_holdout_gets_empty_lists_and_is_counted(api):
    restart(api, variants=[VARIANTS[1], {"name": "none", "holdout": True}])
    user, _ = user_in(api, "none")
    for route in ("recommendations", "popular-items"):
        answer = api.get(route, scenario="home", user_id=user)
        assert (answer["items"], answer["next_cursor"], answer["variant"]) == ([], None, "none")
    api.post("feedback", likes(user, "a", type="purchase", price=4))
    assert results(api)["none"]["revenue_per_user"]["value"] == 4
    refusal = api.send("POST", "experiments/end", {"name": "pin", "adopt": "none"})
    assert "shows no list" in refusal.json()["detail"]


def test_a_declared_type_can_be_the_metric(api):
    api.post(
        "feedback-types", [{"type": "wishlist", "weight": 1.5}, {"type": "skip", "weight": -1}]
    )
    restart(api, metric="wishlist")
    first, _ = user_in(api, "new")
    second, _ = user_in(api, "new", "other")
    api.post("feedback", likes(first, "a", type="wishlist") + likes(second, "a", type="cart"))
    assert results(api)["new"]["metric"]["value"] == 0.5
    refusal = api.send("POST", "experiments", PLAN | {"name": "other", "metric": "skip"})
    assert "'skip' is not a metric" in refusal.json()["detail"]


def test_the_rules_stay_as_they_were_at_the_start(api):
    user, _ = user_in(api, "old")
    assert experiment_result(api)["warnings"] == []
    api.post("scenarios", {"name": "home", "rules": {"exclude": ["b"]}})
    assert api.ids(scenario="home", user_id=user) == ["a", "b"]
    assert api.ids(scenario="home") == ["a", "c"]
    assert "keep the earlier rules" in experiment_result(api)["warnings"][0]
    refusal = api.send("POST", "experiments/end", {"name": "pin", "adopt": "new"})
    assert "both pinned and excluded" in refusal.json()["detail"]
    api.post("experiments/end", {"name": "pin"})
    assert api.ids(scenario="home", user_id=user) == ["a", "c"]


def test_equal_variants_start_with_a_warning(api):
    started = restart(api, variants=[{"name": "a"}, {"name": "b", "rules": {"exclude": ["c"]}}])
    assert started["warnings"] == [
        "“a” and “b” have the same rules, so they differ only by chance."
    ]


@pytest.mark.slow
def test_a_list_that_only_moves_purchases_wins_nothing_and_one_that_adds_them_wins(api):
    restart(api, metric="revenue", variants=[VARIANTS[1], {"name": "none", "holdout": True}])
    answers = {f"u{n}": shown(api, f"u{n}") for n in range(280)}
    listed = {user: each["answer_id"] for user, each in answers.items() if each["items"]}

    def buy(users, order):
        rows = [
            {"user_id": user, "item_id": "b", "type": "purchase", "order_id": order}
            | {"price": 8 + n % 5, "answer_id": listed.get(user)}
            for n, user in enumerate(users)
        ]
        api.post("feedback", rows)
        return experiment_result(api)

    moved = buy(answers, "1")
    assert [round(each["credited"]["revenue_per_user"]["value"]) for each in moved["variants"]] == [
        10,
        0,
    ]
    assert moved["winner"] is None
    assert moved["earnings"].startswith("It is not clear whether “new” earns more than showing no")
    added = buy(listed, "2")
    assert (added["winner"], added["advice"][:11]) == ("new", "Decide now.")
    assert re.match(r"“new” earns \d+\.\d% more than showing no list: about ", added["earnings"])
    gain = added["variants"][1]["revenue_gain"]
    assert gain["low"] < -10 < gain["high"] < 0


def stored_text():
    """Every row of every table, as Python prints it."""
    return repr([list(model._base_manager.values_list()) for model in apps.get_models()])


def test_a_list_stores_neither_an_erased_user_nor_an_unknown_one(api):
    variant = shown(api, "fan0")["variant"]
    api.delete("users", user_id="fan0")
    assert not Assignment.objects.exists()
    assert shown(api, "fan0")["variant"] == variant
    shown(api, "stranger")
    assert (User.objects.count(), Assignment.objects.count()) == (8, 2)
    stored = stored_text()
    assert "fan1" in stored
    assert "fan0" not in stored
    assert "stranger" not in stored


@pytest.mark.parametrize("scenario", [{}, {"scenario": "home"}])
def test_no_route_that_only_reads_stores_a_visitor(api, scenario):
    asked = scenario | {"user_id": "stranger"}
    for route in ("recommendations", "popular-items", "trending-items", "buy-again"):
        api.get(route, **asked)
    for route in ("similar-items", "bought-together"):
        api.get(route, item_id="a", **asked)
    api.post("rerank", {"item_ids": ["a", "b"]} | asked)
    for route in ("users", "feedback", "users/export"):
        api.send("GET", route, user_id="stranger")
    assert "stranger" not in stored_text()


def test_a_visitor_is_counted_once_their_own_feedback_arrives(api):
    visitor, answer_id = user_in(api, "new")
    api.post("feedback", likes("fan0", "b", type="click", answer_id=answer_id))
    assert results(api)["new"]["click"]["value"] == 0, "the list was someone else's"
    api.post("feedback", likes(visitor, "b", type="click", answer_id=answer_id))
    shown(api, visitor)
    assert (results(api)["new"]["users"], results(api)["new"]["click"]["value"]) == (1, 1)
    exported = api.get("users/export", user_id=visitor)["answers"]
    assert (len(exported), exported[0]["answer_id"]) == (2, answer_id)
    api.delete("users", user_id=visitor)
    assert (Answer.objects.count(), Assignment.objects.count()) == (0, 0)


def test_a_visitor_who_is_no_user_can_be_exported_merged_and_erased(api):
    would_be_old, _ = user_in(api, "old")
    api.delete("users", user_id=would_be_old)
    assert api.send("GET", "users/export", user_id=would_be_old).status_code == 404
    guest, answer_id = user_in(api, "new", "guest")
    exported = api.get("users/export", user_id=guest)
    assert exported["experiments"] == {"pin": "new"}
    assert [answer["items"] for answer in exported["answers"]] == [["b", "a"]]

    api.post("users/merge", {"from": guest, "into": would_be_old})
    assert api.send("GET", "users/export", user_id=guest).status_code == 404
    assert shown(api, would_be_old)["variant"] == "new"
    api.post("feedback", likes(would_be_old, "b", type="click", answer_id=answer_id))
    assert (results(api)["new"]["users"], results(api)["new"]["click"]["value"]) == (1, 1)


@pytest.mark.slow
def test_a_restore_brings_back_no_visitor_who_was_erased(api, tmp_path):
    for visitor in ("erased", "became-a-user", "guest", "kept", "kept-guest"):
        shown(api, visitor)
    run("backup", tmp_path / "backup")
    api.post("feedback", likes("became-a-user", "a"))
    api.post("users/merge", {"from": "guest", "into": "fan0"})
    api.post("users/merge", {"from": "kept-guest", "into": "fan1"})
    for user_id in ("erased", "became-a-user", "fan0"):
        api.delete("users", user_id=user_id)

    run("restore", tmp_path / "backup", "--replace")
    assert (Assignment.objects.count(), Answer.objects.count()) == (2, 2)
    for visitor in ("kept", "kept-guest"):
        assert len(api.get("users/export", user_id=visitor)["answers"]) == 1


@pytest.mark.slow
def test_an_experiment_that_names_its_users_migrates_with_the_same_figures(api):
    for n in range(9):
        answer_id = shown(api, f"fan{n}")["answer_id"]
        order = {"type": "purchase", "price": n, "answer_id": answer_id}
        api.post("feedback", likes(f"fan{n}", "b", **order)[: n % 3])
    # As after a merge, nobody has the variant that their id would draw.
    Assignment.objects.update(
        variant=Case(When(variant="old", then=Value("new")), default=Value("old"))
    )
    variants = {f"fan{n}": shown(api, f"fan{n}")["variant"] for n in range(9)}
    before = results(api)
    assert sum(
        each["users"] * each["purchase"]["value"] for each in before.values()
    ) == pytest.approx(6)

    MigrationExecutor(connection).migrate([("recommender", "0009_feedback_by_item")])
    try:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT external_id, variant FROM recommender_assignment"
                " JOIN recommender_user AS stored ON stored.id = user_id"
            )
            assert dict(cursor.fetchall()) == variants
    finally:
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())
    assert {user: shown(api, user)["variant"] for user in variants} == variants
    assert results(api) == before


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
        ("experiments", PLAN | {"metric": "dislike"}, "not a metric"),
        ("experiments", PLAN | {"variants": [v | {"holdout": True} for v in VARIANTS]}, "no rules"),
        (
            "experiments",
            PLAN | {"variants": [{"name": n, "holdout": True} for n in "ab"]},
            "Only one",
        ),
        ("experiments/end", {"name": "pin", "adopt": "other"}, "not a variant"),
    ],
)
def test_what_cannot_be_is_refused_with_its_cause(api, route, body, cause):
    assert api.post("experiments", PLAN)["name"] == "pin", "starting it again is harmless"
    assert cause in api.send("POST", route, body).json()["detail"]
    assert "End that first" in api.send("DELETE", "scenarios", name="home").json()["detail"]
