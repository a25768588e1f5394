"""Feedback as a history: occurrences, standing records, orders and returns."""

import io
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ppsr_party.records import store
from recommender.models import Feedback, Item
from recommender.selectors import read_opinions
from recommender.tables import FEEDBACK

TODAY = datetime.now(UTC).replace(microsecond=0)


def ago(days):
    return (TODAY - timedelta(days=days)).isoformat()


def row(item="a", type="purchase", **fields):
    return {"user_id": "ann", "item_id": item, "type": type} | fields


def strengths():
    return read_opinions(Feedback.objects.all()).strengths.tolist()


def stored():
    return sorted(map(repr, FEEDBACK.records(FEEDBACK.select(Feedback.objects.all()))))


@pytest.fixture
def api(api):
    api.post("items", [{"item_id": name} for name in "abcd"])
    return api


def test_each_order_is_an_occurrence_and_a_retry_adds_none(api):
    lines = [row(order_id=f"o{n}", quantity=n + 1, timestamp=ago(n)) for n in range(56)]
    assert api.post("feedback", lines)["created"] == 56
    assert api.post("feedback", lines) == {"received": 56, "created": 0, "updated": 0}
    (latest,) = api.records("feedback")
    assert (latest["count"], latest["order_id"], latest["value"]) == (56, "o0", 1)
    assert len(api.get("users/export", user_id="ann")["feedback"]) == 56
    api.delete("users", user_id="ann")
    assert not Feedback.objects.exists()


def test_an_occurrence_sent_again_updates_only_the_fields_sent(api):
    api.post("feedback", [row(order_id="o", quantity=3, price=2.5)])
    assert api.post("feedback", [row(order_id="o", price=2)])["updated"] == 1
    (found,) = api.records("feedback")
    assert (found["quantity"], found["price"], found["count"]) == (3, 2, 1)


@pytest.mark.parametrize("chunk_rows", [1, 2, 100])
def test_equal_lines_of_an_order_add_up_within_one_batch(api, monkeypatch, chunk_rows):
    monkeypatch.setattr(store, "CHUNK_ROWS", chunk_rows)
    lines = [row(quantity=2), row("b"), row(quantity=3), row("b"), row(), row("c", quantity=7)]
    for _ in range(2):
        api.post("feedback", [line | {"order_id": "o"} for line in lines])
        assert [found["quantity"] for found in Feedback.objects.order_by("item").values()] == [
            6,
            2,
            7,
        ]


@pytest.mark.parametrize("chunk_rows", [1, 2, 100])
@pytest.mark.parametrize("second", [{"price": 0}, {}])
def test_lines_that_add_up_keep_what_was_paid(api, monkeypatch, chunk_rows, second):
    monkeypatch.setattr(store, "CHUNK_ROWS", chunk_rows)
    lines = [row(price=0.4), row(**second), row(price=0.1, quantity=2)]
    for _ in range(2):
        api.post("feedback", [line | {"order_id": "o"} for line in lines])
        assert Feedback.objects.values_list("quantity", "price").get() == (4, 0.15)


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_lines_with_ids_are_rows_of_their_own_and_a_repeat_adds_nothing(
    api, monkeypatch, chunk_rows
):
    monkeypatch.setattr(store, "CHUNK_ROWS", chunk_rows)
    first, second = (row(order_id="o", line_id=n, quantity=n + 1) for n in (1, 2))
    for batch in ([first], [second], [first, second, first]):
        api.post("feedback", batch)
    assert sorted(Feedback.objects.values_list("line_id", "quantity")) == [("1", 2), ("2", 3)]


def test_a_mended_line_adds_up_as_the_whole_file_would_have(api, tmp_path):
    whole, refused = tmp_path / "feedback.csv", tmp_path / "refused.csv"
    header = "user_id,item_id,type,order_id,line_id,quantity\n"
    whole.write_text(f"{header}ann,a,purchase,o,1,2\nann,a,purchase,o,2,three\n")
    call_command("load", whole, "--skip-bad", refused, stdout=io.StringIO())
    refused.write_text(refused.read_text().replace("three", "3"))
    call_command("load", refused, "--table=feedback", stdout=io.StringIO())
    assert sorted(Feedback.objects.values_list("quantity", flat=True)) == [2, 3]


@pytest.mark.parametrize(
    "field", [{"quantity": 1e-310}, {"quantity": -1e10}, {"price": 1e-200}, {"price": 1e13}]
)
def test_a_number_of_an_absurd_size_is_refused(api, field):
    (error,) = api.send("POST", "feedback", [row(**field)]).json()["errors"]
    assert error["field"] in field
    assert "must be 0, or have a size from" in error["detail"]


def test_absurd_numbers_that_an_earlier_release_stored_are_harmless(api, train):
    lines = [row(order_id="o", line_id=n, timestamp=ago(2)) for n in (1, 2)]
    api.post("feedback", [*lines, row(type="return", timestamp=ago(1)), row("b")])
    Feedback.objects.filter(type="purchase").update(quantity=1e-310, price=1e-200)
    train()
    for route in ("recommendations", "buy-again", "popular-items"):
        assert "b" in api.ids(route, user_id="ann", include_seen="true")


def test_a_rating_that_is_no_verdict_does_not_keep_a_like_from_reversing(api):
    api.post("feedback", [row(type="like"), row(type="dislike")])
    api.post("feedback", [row(type="like"), row(type="rating", value=3)])
    assert strengths() == [1]


def test_pages_have_one_row_for_each_pair_and_can_be_sent_back(api):
    api.post("feedback", [row(item, timestamp=ago(n)) for n in (1, 0, 2) for item in "abc"])
    api.post("feedback", [row("d")])
    first = api.get("feedback", n=2)
    api.post("feedback", [row("a", timestamp=ago(0.5))])
    rows = first["results"] + api.records("feedback", cursor=first["next_cursor"])
    assert [(each["item_id"], each["count"]) for each in rows] == [
        *zip("abcd", (3, 3, 3, 1), strict=True)
    ]
    assert {datetime.fromisoformat(each["timestamp"]) for each in rows[:3]} == {TODAY}
    assert api.post("feedback", rows)["created"] == 0


def test_a_second_click_that_cites_a_new_answer_is_a_second_click(api):
    for answer in (1, 2, 2):
        api.post("feedback", [row(type="click", answer_id=str(UUID(int=answer)))])
    assert api.records("feedback")[0]["count"] == 2


def test_a_standing_record_moves_when_it_rises_or_reverses_and_not_otherwise(api):
    def moves(**fields):
        before = Feedback.objects.get(type=fields["type"]).timestamp
        api.post("feedback", [row(**fields)])
        return Feedback.objects.get(type=fields["type"]).timestamp > before

    api.post("feedback", [row(type="play", value=3), row(type="like")])
    assert [moves(type="play", value=value) for value in (3, 2, 4)] == [False, False, True]
    assert not moves(type="like")
    api.post("feedback", [row(type="dislike")])
    assert strengths() == [-1]
    assert moves(type="like")
    assert strengths() == [1]


@pytest.mark.parametrize("time", [{}, {"timestamp": ago(1)}])
@pytest.mark.parametrize(("kinds", "expected"), [("like dislike", -1), ("dislike like", 1)])
def test_at_equal_times_the_later_row_decides_however_often_it_is_sent(api, time, kinds, expected):
    for _ in range(3):
        api.post("feedback", [row(type=kind, **time) for kind in kinds.split()])
        assert strengths() == [expected]


def test_a_time_beyond_a_day_ahead_is_refused(api):
    api.post("feedback", [row(timestamp=ago(-0.9))])
    refused = api.send("POST", "feedback", [row(timestamp=ago(-1.1))]).json()
    assert "in the future" in refused["errors"][0]["detail"]


def test_a_negative_purchase_is_a_return_which_cancels_its_quantity(api):
    api.post("feedback", [row(item, quantity=4, timestamp=ago(2)) for item in "abc"])
    api.post("feedback", [row(quantity=-4, timestamp=ago(1)), row("b", "return", timestamp=ago(1))])
    api.post("feedback", [row("c", "return", quantity=4, timestamp=ago(3))])
    assert api.records("feedback", type="return")[0]["quantity"] == 4
    assert strengths() == [0, 1.5, 2]
    assert [item["score"] for item in api.get("popular-items")["items"]] == [2, 1.5, 0, 0]
    assert api.send("POST", "feedback", [row(type="view", quantity=-1)]).status_code == 400


def test_a_purchase_made_again_trends_in_any_order_of_arrival(api):
    old, new = {"timestamp": ago(60)}, {"timestamp": ago(0)}
    for item, times in zip("abc", [(old, {"value": 2}), (old, new), (new, old)], strict=True):
        for fields in times:
            api.post("feedback", [row(item, **fields)])
    assert sorted(api.ids("trending-items")) == ["a", "b", "c"]


def test_one_users_many_views_count_once_for_popularity(api):
    api.post("feedback", [row(type="view", timestamp=ago(n)) for n in range(20)])
    api.post("feedback", [row("b", "view", user_id=user) for user in ("bo", "cy")])
    assert api.ids("popular-items", n=2) == ["b", "a"]


OCCURRENCES = st.lists(
    st.fixed_dictionaries(
        {
            "user_id": st.sampled_from(["ann", "bo"]),
            "item_id": st.sampled_from("ab"),
            "type": st.sampled_from(["purchase", "return", "like", "dislike", "click"]),
            "timestamp": st.integers(0, 3).map(ago),
            "order_id": st.sampled_from(["", "007", "o|2"]),
            "line_id": st.sampled_from(["", "1", "01"]),
            "answer_id": st.sampled_from([None, str(UUID(int=1))]),
            "quantity": st.sampled_from([1, 2.5]),
            "price": st.sampled_from([None, 0, 9.99]),
        }
    ),
    max_size=12,
    unique_by=lambda each: tuple(
        each[name] for name in sorted(each.keys() - {"quantity", "price"})
    ),
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(OCCURRENCES, st.randoms(use_true_random=True))
def test_any_order_batching_and_repetition_stores_one_history_which_survives_export(
    api, tmp_path, occurrences, random
):
    Feedback.objects.all().delete()
    api.post("feedback", occurrences)
    expected = stored()
    assert len(expected) == len(occurrences)

    Feedback.objects.all().delete()
    batches = [random.sample(occurrences, random.randint(0, len(occurrences))) for _ in range(3)]
    batches += [[each] for each in occurrences if not any(each in batch for batch in batches)]
    for batch in random.sample(batches, len(batches)):
        api.post("feedback", batch)
    assert stored() == expected

    api.post("feedback", [row(type="play", value=5), row(type="like"), row("b", order_id="late")])
    expected, opinions = stored(), strengths()
    call_command("export", tmp_path, stdout=io.StringIO())
    Feedback.objects.all().delete()
    for _ in range(2):
        call_command("load", tmp_path, stdout=io.StringIO())
        assert (stored(), strengths()) == (expected, opinions)
    assert api.post("feedback", [row(type="play", value=6)])["updated"] == 1


@pytest.mark.slow
def test_the_first_releases_rows_and_group_ids_migrate(api):
    def migrate(name=None):
        executor = MigrationExecutor(connection)
        executor.migrate([("recommender", name)] if name else executor.loader.graph.leaf_nodes())

    answer = str(UUID(int=1))
    rows = [row(timestamp=ago(9)), row("b", timestamp=ago(8), answer_id=answer), row("c")]
    api.post("feedback", rows)
    migrate("0001_initial")
    try:
        with connection.cursor() as cursor:
            for item, group, embedding in (
                ("a", '"shirt"', "[0.25, -1]"),
                ("b", "7", "[1, [2]]"),
                ("c", "[1]", '"yes"'),
            ):
                update = "UPDATE recommender_item SET attributes = %s WHERE external_id = %s"
                cursor.execute(update, [f'{{"group_id": {group}, "embedding": {embedding}}}', item])
    finally:
        migrate()
    assert api.post("feedback", rows) == {"received": 3, "created": 0, "updated": 0}
    assert api.post("feedback", [row(), row("b", answer_id=answer)])["created"] == 0
    found = Item.objects.order_by("external_id").values_list("group_id", "embedding", "attributes")
    assert list(found[:3]) == [
        ("shirt", [0.25, -1], {}),
        ("7", [], {"former_embedding": [1, [2]]}),
        ("", [], {"former_group_id": [1], "former_embedding": "yes"}),
    ]
    assert api.ids(attribute="group_id=shirt") == ["a"]
