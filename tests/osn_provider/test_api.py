import pytest

from osn_provider import partners
from osn_provider.models import Reaction
from tests.api import Api


@pytest.fixture
def network(provider_api):
    pairs = [("ann", "bob"), ("bob", "ann"), ("bob", "cat")]
    provider_api.post("follows", [{"follower_id": a, "followee_id": b} for a, b in pairs])
    provider_api.post("posts", [{"post_id": "p", "account_id": "ann", "text": "Sourdough"}])
    provider_api.post("reactions", [{"account_id": "bob", "post_id": "p", "type": "like"}])
    return provider_api


def test_an_unfollow_goes_one_way(network):
    network.delete("follows", follower_id="bob", followee_id="ann")
    assert network.records("follows") == [
        {"follower_id": "ann", "followee_id": "bob"},
        {"follower_id": "bob", "followee_id": "cat"},
    ]
    assert network.send("DELETE", "follows", follower_id="bob").status_code == 400


def test_a_deleted_post_takes_its_reactions(network):
    network.delete("posts", post_id="p")
    assert network.records("posts") == network.records("reactions") == []
    late = [{"account_id": "cat", "post_id": "p", "type": "like"}]
    assert network.send("POST", "reactions", late).json()["errors"][0]["field"] == "post_id"


def test_a_deleted_account_takes_all_that_it_did(network):
    partners.add(name="shop")
    network.post("links", [{"account_id": "ann", "social_id": "s"}])
    network.delete("accounts", account_id="ann")
    assert [row["account_id"] for row in network.records("accounts")] == ["bob", "cat"]
    assert network.records("follows") == [{"follower_id": "bob", "followee_id": "cat"}]
    for route in ("posts", "reactions", "links"):
        assert network.records(route) == []


def test_an_edited_comment_is_judged_again(network):
    comment = {"account_id": "cat", "post_id": "p", "type": "comment"}
    for change, is_positive in [({"text": "Love it!"}, True), ({}, True), ({"text": "Bad"}, False)]:
        network.post("reactions", [comment | change])
        assert Reaction.objects.get(type="comment").text_is_positive == is_positive


def test_links_belong_to_one_partner(network):
    link = {"account_id": "ann", "social_id": "s"}
    assert network.send("POST", "links", [link]).json()["code"] == "unknown_partner"
    partners.add(name="shop")
    network.post("links", [link])
    clash = network.send("POST", "links", [link | {"account_id": "bob"}]).json()
    assert clash["errors"][0]["field"] == "social_id"

    partners.add(name="cinema")
    assert network.send("GET", "links").json()["code"] == "unknown_partner"
    assert network.records("links", partner="cinema") == []
    network.post("links", [link | {"social_id": "t"}], partner="cinema")
    network.delete("links", account_id="ann", partner="cinema")
    assert network.records("links", partner="shop") == [link]


def test_a_partner_cannot_read_the_network_nor_an_app_run_exchanges(network):
    assert Api(partners.add(name="shop")).send("GET", "follows").status_code == 401
    exchange = "/exchange/v1/exchanges/00000000-0000-0000-0000-000000000001"
    assert network.client.put(exchange).status_code == 401
