import csv

import pytest
from django.core.management import call_command

from tests.shop import likes

# From the most popular down. The first three are teas, and every other item is of the brand x.
NAMES = "abcdefgh"


@pytest.fixture
def api(api):
    items = [
        {
            "item_id": name,
            "categories": ["tea" if n < 3 else "cup"],
            "brand": "xy"[n % 2],
            "stock": n,
        }
        for n, name in enumerate(NAMES)
    ]
    api.post("items", items)
    api.post("feedback", [row for n in range(8) for row in likes(f"fan{n}", *NAMES[: n + 1])])
    return api


def under(api, rules, **query):
    api.post("scenarios", {"name": "home", "rules": rules})
    return "".join(api.ids(scenario="home", **query))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, "abcdefgh"),
        ({"category": ["cup"], "attribute": ["stock<7"], "exclude": ["e"]}, "dfg"),
        ({"boosts": [{"category": ["cup"], "factor": 1.7}]}, "dabecfgh"),
        ({"boosts": [{"attribute": ["brand=x"], "factor": 0}]}, "bdfhaceg"),
        ({"pins": [{"item_id": "h", "position": 2}, {"item_id": "a", "position": 99}]}, "bhcdefga"),
        (
            {
                "pins": [
                    {"item_id": "h", "ends": "2020-01-01"},
                    {"item_id": "g", "starts": "2020-01-01"},
                ]
            },
            "gabcdefh",
        ),
        ({"pins": [{"item_id": "h", "starts": "2999-01-01"}]}, "abcdefgh"),
        ({"attribute": ["stock>0"], "pins": [{"item_id": "a"}]}, "bcdefgh"),
        ({"caps": [{"by": "category", "most": 2}]}, "abde"),
        ({"caps": [{"by": "brand", "most": 1}], "pins": [{"item_id": "g"}]}, "gb"),
        ({"source": "cluster"}, "abcdefgh"),
    ],
)
def test_rules(api, rules, expected):
    assert under(api, rules) == expected


def test_a_request_narrows_a_scenario_on_every_route(api):
    assert under(api, {"category": ["cup"]}, attribute="brand=x") == "eg"
    assert api.ids("popular-items", scenario="home", n=1) == ["d"]
    assert len(api.post("rerank", {"item_ids": ["a", "d"], "scenario": "home"})["items"]) == 1


def test_a_reason_says_when_a_rule_placed_the_item(api):
    under(api, {"pins": [{"item_id": "h"}], "boosts": [{"attribute": ["brand=x"], "factor": 3}]})
    items = api.get("recommendations", scenario="home", n=4)["items"]
    sources = [(item["item_id"], item["source"]) for item in items]
    assert sources == [("h", "pinned"), ("a", "popular"), ("c", "popular"), ("e", "boosted")]
    assert ["rule" in item["reason"] for item in items] == [True, False, False, True]


def test_paging_keeps_pins_in_place_and_neither_skips_nor_repeats(api):
    under(api, {"pins": [{"item_id": "a", "position": 5}], "caps": [{"by": "category", "most": 2}]})
    pages, cursor = [], {}
    while cursor.get("cursor", True):
        page = api.get("recommendations", scenario="home", n=3, **cursor)
        pages.append("".join(item["item_id"] for item in page["items"]))
        cursor = {"cursor": page["next_cursor"]}
    assert pages == ["bcd", "eaf", "gh"]


def test_only_the_chosen_types_count_as_seen(api):
    api.post("feedback", likes("ann", "a", type="view") + likes("ann", "b", type="purchase"))
    api.post("feedback", likes("ann", "c", type="dislike"))
    assert under(api, {}, user_id="ann", n=2) == "de"
    assert under(api, {"seen_types": ["purchase"]}, user_id="ann", n=2) == "ad"


def test_items_that_were_shown_and_ignored_rotate_out(api):
    api.post("users", [{"user_id": "ann"}])
    rules = {"rotation": {"shown": 2}, "seen_types": []}
    api.ids(user_id="ann")
    assert [under(api, rules, user_id="ann", n=2) for _ in range(2)] == ["ab", "ab"]
    api.post("feedback", likes("ann", "b", type="click"))
    assert under(api, rules, user_id="ann", n=2) == "bc"


def test_the_command_gives_the_apis_lists(api, tmp_path):
    rules = {"pins": [{"item_id": "h"}], "caps": [{"by": "brand", "most": 2}]}
    expected = under(api, rules, user_id="fan0", attribute="stock>1", exclude="e")
    (tmp_path / "users").write_text("fan0\n")
    options = [
        "--scenario=home",
        "--attribute=stock>1",
        "--exclude=e",
        "--out",
        tmp_path / "out.csv",
    ]
    call_command("recommend", "--users", tmp_path / "users", *options)
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert "".join(row["item_id"] for row in rows) == expected == "hcdg"


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"boost": []}, "unknown field `boost`"),
        ({"boosts": [{"category": ["tea"], "factor": -1}]}, "boosts[0].factor"),
        ({"boosts": [{"factor": 2}]}, "needs a category or an attribute"),
        ({"boosts": [{"category": ["tea"], "factor": n} for n in (0, 2)]}, "Two boosts"),
        ({"attribute": ["stock"]}, "must look like"),
        ({"attribute": ["stock>5", "stock<2"]}, "both stock>5 and stock<2"),
        ({"attribute": ["brand=x", "brand!=x"]}, "both brand=x and brand!=x"),
        ({"pins": [{"item_id": "nothing"}]}, "no item 'nothing'"),
        ({"pins": [{"item_id": "a"}], "exclude": ["a"]}, "both pinned and excluded"),
        ({"pins": [{"item_id": "a"}], "category": ["cup"]}, "none of the list's categories"),
        ({"pins": [{"item_id": "a"}, {"item_id": "b"}]}, "both pinned at 1"),
        ({"pins": [{"item_id": "a", "starts": "2030-01-02", "ends": "2030-01-01"}]}, "ends before"),
        ({"pins": [{"item_id": "a", "starts": "soon"}]}, "date is 'soon'"),
        ({"seen_types": ["bought"]}, "not a type of feedback"),
        ({"source": "social", "without_sources": ["social"]}, "both the only one and left out"),
        ({"without_sources": ["magic"]}, "not a source"),
    ],
)
def test_bad_rules_are_refused_with_their_cause(api, rules, cause):
    refused = api.send("POST", "scenarios", {"name": "home", "rules": rules})
    assert (refused.status_code, api.records("scenarios")) == (400, [])
    assert cause in refused.json()["detail"]


def test_an_unknown_or_deleted_scenario_is_refused(api):
    under(api, {})
    api.delete("scenarios", name="home")
    assert api.send("GET", "recommendations", scenario="home").json()["code"] == "unknown_scenario"
