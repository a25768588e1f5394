"""A script that makes guests neither fills the database nor moves the lists."""

from dataclasses import replace

import pytest
from django.test import RequestFactory

from ppsr_party.api.addresses import network_of
from ppsr_party.api.models import ApiKey
from recommender import retention
from recommender.models import Erasure, User
from recommender.popularity import counting
from recommender.selectors import events_to_learn_from
from tests.api import Api
from tests.clock import let_pass
from tests.shop import book, likes, shelves

CLICK = [{"item_id": "dud", "type": "click"}]


@pytest.fixture
def allow(settings):
    def change(**limits):
        settings.PPSR_BROWSER = replace(settings.PPSR_BROWSER, **limits)

    return change


def votes(pages):
    counting.count()
    listed = pages.server.get("popular-items", n=100)["items"]
    return next(item["score"] for item in listed if item["item_id"] == "dud")


@pytest.fixture(autouse=True)
def dud(pages):
    pages.server.post("items", [book("food", 99, item_id="dud")])


@pytest.mark.slow
@pytest.mark.parametrize("is_limited", [True, False])
def test_2000_guests_from_one_address_do_not_bring_an_item_into_the_top_ten(
    pages, train, allow, is_limited
):
    train(clusters=2)
    if not is_limited:
        allow(guests_per_day=2000, requests_per_minute=10_000)
    script = pages.visitor()
    for _ in range(2000):
        if (issued := script.send("POST", "tokens")).status_code == 200:
            Api(issued.json()["token"], "192.0.2.1").post("feedback", CLICK)
    guests = User.objects.filter(external_id__startswith="ppsr-guest-")
    assert guests.count() == (100 if is_limited else 2000)
    assert votes(pages) == 0.3
    for _ in ("before a training", "after it"):
        for route in ("recommendations", "popular-items", "trending-items"):
            assert "dud" not in pages.visitor("192.0.2.9").ids(route)
        train(clusters=2, force=True)


def test_each_address_has_one_say_and_every_guest_has_a_personal_list(pages, train):
    train(clusters=2)
    addresses = ["192.0.2.1", "192.0.2.1", "192.0.2.2", "2001:db8:1:1::1", "2001:db8:1:2::1"]
    guests = [pages.guest(address) for address in addresses]
    before = len(events_to_learn_from())
    for guest in guests:
        guest.post("feedback", [{"item_id": "dud", "type": "play", "value": 10**9}])
    assert votes(pages) == 3
    assert len(events_to_learn_from()) == before + 3
    guests[1].post("feedback", [{"item_id": "food-1"}, {"item_id": "food-2"}])
    assert shelves(guests[1].ids(n=4)) == {"food"}


def test_an_extra_guest_gets_a_say_by_buying_or_signing_in(pages):
    pages.guest()
    buyer, member = pages.guest(), pages.guest()
    for guest in (buyer, member):
        guest.post("feedback", CLICK)
    assert votes(pages) == 0
    pages.server.post("feedback", likes(buyer.user_id, "food-1", type="purchase"))
    assert votes(pages) == 0.3
    pages.user("ann").post("tokens/merge", {"guest": member.key})
    assert votes(pages) == 0.6


def test_an_audience_has_no_guest_whom_the_shop_cannot_write_to(pages, train):
    browsing, buying = pages.guest("192.0.2.1"), pages.guest("192.0.2.2")
    browsing.post("feedback", [{"item_id": f"food-{n}"} for n in range(12)])
    pages.server.post("feedback", likes(buying.user_id, "food-1", "food-2", type="purchase"))
    train(clusters=2)
    users = [each["user_id"] for each in pages.server.get("audience", item_id="dud")["users"]]
    assert [user for user in users if "guest" in user] == [buying.user_id]


def test_idle_extras_are_deleted_without_costing_a_model(pages):
    first, idle, active = (pages.guest() for _ in range(3))
    for guest in (first, idle, active):
        guest.post("feedback", CLICK)
    let_pass(days=91)
    active.post("feedback", [{"item_id": "food-1"}])
    retention.prune()
    left = User.objects.filter(external_id__contains="guest").values_list("external_id", flat=True)
    assert set(left) == {first.user_id, active.user_id}
    assert not Erasure.objects.exists()


def test_an_address_can_store_only_so_much_however_many_guests_it_has(pages, allow):
    allow(rows_per_day=30)
    one, other = pages.guest(), pages.guest()
    one.post("feedback", [{"item_id": f"food-{n}"} for n in range(12)] * 2)
    assert other.send("GET", "popular-items", n=100).status_code == 200
    for refused in (other.send("POST", "feedback", CLICK), one.send("GET", "popular-items")):
        assert (refused.status_code, refused.json()["code"]) == (429, "throttled")
        assert int(refused["Retry-After"]) > 86_000
    pages.guest("192.0.2.2").post("feedback", CLICK)
    pages.user("ann").post("feedback", CLICK)


def test_neither_other_parts_of_its_network_nor_connecting_escape_an_allowance(pages, allow):
    allow(rows_per_day=51)
    first, second = (pages.guest(f"2001:db8:1:{part}::1") for part in (1, 2))
    start = "POST", "connections/start", {"return_to": "https://shop.example/"}
    assert first.send(*start).json()["code"] == "not_paired"
    assert second.send(*start).json()["code"] == "throttled"


def test_an_address_cannot_use_up_the_keys_own_limit(pages, allow):
    allow(requests_per_minute=2)
    ApiKey.objects.filter(name="pages").update(requests_per_minute=3)
    statuses = [pages.visitor().send("GET", "popular-items").status_code for _ in range(5)]
    assert statuses == [200, 200, 429, 429, 429]
    others = [pages.visitor(f"192.0.2.{n}").send("GET", "popular-items") for n in (2, 3)]
    assert [each.status_code for each in others] == [200, 429]


@pytest.mark.parametrize(("proxies", "client"), [(1, "192.0.2.3"), (2, "192.0.2.2")])
def test_a_client_cannot_invent_its_address(settings, proxies, client):
    request = RequestFactory().get(
        "/", headers={"X-Forwarded-For": "1.1.1.1, 192.0.2.2, 192.0.2.3"}
    )
    settings.PPSR_PROXIES = proxies
    assert network_of(request) == "127.0.0.1"
    settings.SECURE_PROXY_SSL_HEADER = "HTTP_X_FORWARDED_PROTO", "https"
    assert network_of(request) == client
