"""In the invented data, item n has genre n % 6, and the k-th age likes genre k."""

from functools import cache

import pytest
from django.core.management import call_command

from federation.member import results
from ppsr.federation.graph import fuse
from ppsr.federation.mukgcn.training import NetworkConfig
from ppsr.federation.mukgcn.training import train as train_network
from ppsr.federation.pooled import PooledModel
from tests.federations import TERMS, coded_data, invented_member, keys_of, seeded_upload

pytestmark = pytest.mark.slow

OURS = {"users": 45, "items": range(60)}


@cache
def pooled():
    members = {
        "large": coded_data(1, users=900),
        "other": coded_data(2, users=500, items=range(120, 240), shared=False),
    }
    graph = fuse({name: seeded_upload(own) for name, own in members.items()})
    return PooledModel.build(graph, train_network(graph, NetworkConfig(steps=120))).encode()


def publish(round=1):
    results.store(results.Result(round, "us", TERMS, keys_of(0), pooled()))
    results.publish(round)


@pytest.fixture
def member(api):
    data = invented_member(0, **OURS)
    api.post(
        "items", [{"item_id": i.id, "shared_id": i.shared_id, "title": i.title} for i in data.items]
    )
    users = zip(data.user_ids, data.features, strict=True)
    api.post("users", [{"user_id": user} | features for user, features in users])
    likes = zip(data.opinions.users, data.opinions.items, strict=True)
    api.post("feedback", [{"user_id": data.user_ids[u], "item_id": f"i{i}"} for u, i in likes])
    return api


def genres(items):
    return [int(item["item_id"][1:]) % 6 for item in items]


def listed(api, **query):
    return api.get("recommendations", n=3, **query)["items"]


@pytest.mark.parametrize("steps", ["publish", "publish train", "train publish"])
def test_a_visitor_known_only_by_features_gets_their_groups_items(member, train, steps):
    listed(member)
    for step in steps.split():
        {"publish": publish, "train": train}[step]()

    # Third place is close, and training's folds follow the users' keys.
    items = listed(member, feature="age=30")[:2]

    assert genres(items) == [1, 1]
    assert {item["reason"] for item in items} == {"Liked by people aged 25–34"}
    assert genres(listed(member, feature="age=50"))[0] == 2


def test_a_like_leads_to_what_other_members_users_liked_with_it(member):
    publish()

    items = listed(member, recent=["i4", "i22", "i28", "i34"])

    (first, *_) = (item for item in items if item["item_id"] == "i10")
    assert first["source"] == "pooled"
    assert first["reason"] in {
        f"Suggested by your interest in “Title {n}”" for n in (4, 22, 28, 34)
    }


def test_other_members_items_come_on_request_and_apart(member):
    assert member.get("recommendations", elsewhere=3)["elsewhere"] == []
    publish()

    answer = member.get("recommendations", feature="age=50", elsewhere=100)

    best = answer["elsewhere"][0]
    assert (best["member"], best["item_id"], best["title"]) == ("other", "i122", "Title 122")
    assert best["reason"] == "Liked by people aged 45–54"
    assert {offer["member"] for offer in answer["elsewhere"]} == {"other", "large"}
    assert min(int(offer["item_id"][1:]) for offer in answer["elsewhere"]) >= 60
    assert max(int(item["item_id"][1:]) for item in answer["items"]) < 60
    assert "elsewhere" not in member.get("recommendations")


def test_a_new_item_is_known_at_once_by_its_shared_id(member):
    publish()
    member.delete("items", item_id="i1")
    member.post("items", [{"item_id": "new", "shared_id": "isbn:1"}])
    assert member.ids(feature="age=30")[0] == "new"

    member.post("items", [{"item_id": "new", "shared_id": ""}])
    assert "new" not in member.ids(feature="age=30")


def test_a_hidden_item_is_in_neither_list(member):
    publish()
    member.post("items", [{"item_id": "i1", "hidden": True}])

    answer = member.get("recommendations", feature="age=30", elsewhere=100)

    assert "i1" not in {item["item_id"] for item in answer["items"] + answer["elsewhere"]}


def test_after_leaving_the_lists_are_the_members_own_again(member, train):
    publish()
    train()
    results.withdraw()

    assert {item["source"] for item in listed(member, feature="age=30")} == {"popular"}


def test_one_source_can_be_asked_for_by_itself(member, tmp_path):
    publish()
    member.post("users", [{"user_id": "newcomer", "age": 20}])
    (tmp_path / "users").write_text("newcomer")

    call_command(
        "recommend", "-n2", "--source=mukgcn", users=tmp_path / "users", out=tmp_path / "out.csv"
    )

    rows = [line.split(",") for line in (tmp_path / "out.csv").read_text().splitlines()[1:]]
    assert [(row[2], row[4]) for row in rows] == [("i0", "mukgcn"), ("i6", "mukgcn")]
