from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from ppsr_party.console import charts
from recommender import retention
from recommender.admin import trends
from recommender.exchange.models import Exchange
from recommender.models import Answer, Feedback, Item, User
from recommender.trends import counting
from recommender.trends.models import CountingProgress, DailyFigure, DailyReach

WEEK = charts.Period(7)


@pytest.fixture
def shop(api, monkeypatch):
    monkeypatch.setattr(counting, "SETTLING", timedelta())
    monkeypatch.setattr(counting, "REST", 0)
    api.post("items", [{"item_id": f"i{n}"} for n in range(10)])
    api.post("feedback", [{"user_id": "old", "item_id": f"i{n}"} for n in range(4)])
    api.post("scenarios", {"name": "home", "rules": {}})
    return api


def counted(split=trends.by_source):
    counting.catch_up()
    return {row.name: row[2:] for row in split(WEEK)}


def test_a_click_is_favourable_feedback_on_an_item_that_the_answer_showed(console, shop):
    cited = {"user_id": "new", "answer_id": shop.get("popular-items", n=4)["answer_id"]}
    feedback = [
        cited | {"item_id": "i0", "type": "view"},
        cited | {"item_id": "i0", "type": "purchase"},
        cited | {"item_id": "i1", "type": "dislike"},
        cited | {"item_id": "i2", "type": "rating", "value": 1},
        cited | {"item_id": "i9"},
        {"user_id": "new", "item_id": "i3"},
    ]
    shop.post("feedback", feedback)
    assert counted() == counted() == {"popular": (0, 4, 1, 1, 0)}
    assert "25.0%" in console.get("/admin/").text


def test_revenue_follows_the_last_click_and_is_less_returns(console, shop):
    def row(kind, hours_ago, **more):
        at = (timezone.now() - timedelta(hours=hours_ago)).isoformat()
        return {"user_id": "ann", "item_id": "i0", "type": kind, "timestamp": at} | more

    home, plain = (
        shop.get("popular-items", n=2, **q)["answer_id"] for q in ({"scenario": "home"}, {})
    )
    shop.post("feedback", [row("click", 9, answer_id=plain), row("click", 8, answer_id=home)])
    assert counted(trends.by_scenario) == dict.fromkeys(["home", "/popular-items"], (1, 2, 1, 0, 0))
    late = [
        row("purchase", 10, price=100),
        row("purchase", 7, price=5, quantity=3),
        row("return", 6),
    ]
    shop.post("feedback", late)
    assert counted(trends.by_scenario) == {
        "home": (1, 2, 1, 1, 10),
        "/popular-items": (1, 2, 1, 0, 0),
    }
    assert "home: 10</title>" in console.get("/admin/?by=scenario&days=90").text


def test_reach_counts_each_item_and_newcomer_once_a_day(shop):
    shop.post("users", [{"user_id": "ann", "social_id": "a"}, {"user_id": "bob"}])
    for user in ("ann", "bob", "old", "bob"):
        shop.get("recommendations", user_id=user, n=2)
        counting.catch_up()
    Exchange.objects.create(
        user=User.objects.get(external_id="ann"),
        social_id="a",
        items=[Item.objects.get(external_id="i9").pk],
        expires_at=timezone.now() + timedelta(days=1),
    )
    assert shop.ids(user_id="ann", n=2) == ["i9", "i0"]
    counting.catch_up()
    reach = DailyReach.objects.values_list(
        "items_shown", "catalogue", "newcomers", "with_social_list"
    )
    assert reach.get() == (5, 10, 2, 1)


def test_an_impression_is_no_click_and_leaves_its_user_a_newcomer(shop):
    answer = shop.get("recommendations", n=2)["answer_id"]
    shown = {"user_id": "ann", "item_id": "i0", "type": "impression", "answer_id": answer}
    shop.post("feedback", [shown])
    shop.get("recommendations", user_id="ann", n=2)
    counting.catch_up()
    assert DailyReach.objects.get().newcomers == 1
    assert set(DailyFigure.objects.values_list("clicks", flat=True)) == {0}


def test_figures_outlive_the_log(shop, settings):
    answer = shop.get("popular-items", n=2)["answer_id"]
    shop.post("feedback", [{"user_id": "ann", "item_id": "i0", "answer_id": answer}])
    Answer.objects.update(created_at=F("created_at") - timedelta(days=3))
    shop.get("popular-items", n=3)
    counting.catch_up()
    figures = DailyFigure.objects.filter(source="popular").order_by("day")
    assert list(figures.values_list("shown", "clicks")) == [(2, 1), (3, 0)]
    assert [each.items_shown for each in DailyReach.objects.order_by("day")] == [2, 3]

    settings.PPSR_ANSWER_DAYS = 2
    retention.prune()
    shop.post("feedback", [{"user_id": "bob", "item_id": "i0"}])
    before = CountingProgress.objects.get().credited_revision
    counting.catch_up()
    assert CountingProgress.objects.get().credited_revision > before
    assert (Answer.objects.count(), Feedback.objects.exclude(answer_id=None).count()) == (1, 1)
    assert list(figures.values_list("shown", "clicks")) == [(2, 1), (3, 0)]


def test_a_chart_escapes_names_and_gathers_the_smallest_series():
    chart = charts.totals(WEEK, [(WEEK.days[0], f"<b>{n}", n) for n in range(1, 10)])
    assert "<b>" not in chart
    assert "<strong>45</strong>" in chart
    assert "the rest: 3</title>" in chart
