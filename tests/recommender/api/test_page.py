"""Several lists in one request."""

import pytest

from recommender.models import Answer, Item
from tests.shop import book, ids

ROWS = [
    {"route": "similar-items", "item_id": "space-0", "n": 4},
    {"route": "recommendations", "n": 4, "fields": ["price"]},
    {"route": "recommendations", "n": 3, "category": ["food"]},
    {"route": "popular-items", "n": 4},
]


def test_each_row_is_its_own_list_without_the_rows_above(trained):
    rows, above = trained.post("page", {"user_id": "space-fan-1", "rows": ROWS})["rows"], []
    for asked, row in zip(ROWS, rows, strict=True):
        query = {name: value for name, value in asked.items() if name != "route"}
        alone = trained.post(asked["route"], query | {"user_id": "space-fan-1", "exclude": above})
        assert ids(row) == ids(alone)
        assert [set(item) for item in row["items"]] == [set(item) for item in alone["items"]]
        logged = Answer.objects.get(pk=row["answer_id"])
        assert (logged.route, logged.user.external_id) == (asked["route"], "space-fan-1")
        above += ids(row)
    assert len(set(above)) == 15


def test_no_other_variant_follows_not_even_in_a_rerank(shop):
    shop.post("items", [book("space", n, group_id="set") for n in (0, 1, 2)])
    rows = [
        {"route": "popular-items", "n": 1, "category": ["space"]},
        {"route": "rerank", "item_ids": ["space-1", "space-2", "food-3"]},
        {"route": "newest-items", "n": 100},
    ]
    first, reranked, rest = map(ids, shop.post("page", {"rows": rows})["rows"])
    assert (first, reranked) == (["space-0"], ["food-3"])
    assert len(rest) == 20


def test_a_pin_keeps_its_place_in_a_later_row_and_a_row_can_be_paged(shop):
    pins = [{"item_id": "food-7", "position": 2}]
    shop.post("scenarios", {"name": "home", "rules": {"pins": pins}})
    row = {"n": 3, "scenario": "home"}
    rows = [{"route": "popular-items", "n": 2}, {"route": "newest-items"} | row]
    _, second = shop.post("page", {"rows": rows})["rows"]
    assert ids(second)[1] == "food-7"
    following = shop.ids("newest-items", cursor=second["next_cursor"], **row)
    assert len({*following, *ids(second)}) == 6


def test_rows_stay_full_when_an_item_has_just_been_deleted(shop):
    rows = [{"route": "popular-items", "n": 1}] * 2
    second = ids(shop.post("page", {"rows": rows})["rows"][1])
    Item.objects.filter(external_id__in=second).delete()
    assert [len(ids(row)) for row in shop.post("page", {"rows": rows})["rows"]] == [1, 1]
    assert Answer.objects.count() == 4


@pytest.mark.parametrize(
    ("row", "status", "named"),
    [
        ({"n": 2}, 400, "rows[1].route"),
        ({"route": ["page"]}, 400, "rows[1].route"),
        ({"route": "audience"}, 400, "rows[1].route"),
        ({"route": "popular-items", "colour": "red"}, 400, "rows[1].colour"),
        ({"route": "popular-items", "user_id": "bob"}, 400, "rows[1].user_id"),
        ({"route": "buy-again"}, 400, "rows[1].user_id"),
        ({"route": "popular-items", "n": 1000}, 400, "1,000 items between them"),
        ({"route": "similar-items", "item_id": "gone"}, 404, "no item with the id 'gone'"),
        ({"route": "popular-items", "scenario": "gone"}, 404, "no scenario"),
    ],
)
def test_a_bad_row_is_named_and_no_list_is_logged(shop, row, status, named):
    response = shop.send("POST", "page", {"rows": [{"route": "popular-items"}, row]})
    assert response.status_code == status
    assert named in response.json()["detail"]
    assert not Answer.objects.exists()
