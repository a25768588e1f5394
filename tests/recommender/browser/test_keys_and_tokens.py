"""Which keys and tokens work, from where, and for how long."""

import time
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from ppsr_party.api import keys, tokens
from ppsr_party.api.models import ApiKey
from tests.api import Api
from tests.recommender.browser.conftest import ORIGIN
from tests.shop import likes

READABLE = "Access-Control-Allow-Origin"


def create_key(*arguments):
    return call_command("create_key", "pages", "--scopes", *arguments, stdout=StringIO())


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("https://Shop.Example/", "https://shop.example"),
        (" https://shop.example:443", "https://shop.example"),
        ("https://bücher.example:8443", "https://xn--bcher-kva.example:8443"),
        ("http://localhost:3000", "http://localhost:3000"),
        ("http://[::1]:3000", "http://[::1]:3000"),
    ],
)
def test_an_origin_is_stored_as_a_browser_sends_it(database, typed, stored):
    key = create_key("browser", "--origins", typed)
    assert Api(key, Origin=stored).ids() == []


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("browser", "needs its origins"),
        ("browser read --origins https://shop.example", "no other scope"),
        ("read --origins https://shop.example", "Only a key with the scope browser"),
        ("browser --origins shop.example", "such as https://"),
        ("browser --origins https://*.shop.example", "is no origin"),
        ("browser --origins http://shop.example", "Use https"),
        ("browser --origins https://shop.example/books", "Give https://shop.example$"),
        ("browser --origins https://shop.example:99999", "bad host or port"),
    ],
)
def test_a_key_that_would_be_unsafe_or_useless_is_not_made(database, arguments, advice):
    with pytest.raises(CommandError, match=advice):
        create_key(*arguments.split())


@pytest.mark.parametrize("origin", ["https://other.example", f"{ORIGIN}.other.example", "null"])
def test_another_origin_can_use_neither_the_key_nor_its_guests(pages, origin):
    for secret in (pages.key, pages.guest().key):
        refused = Api(secret, Origin=origin).send("GET", "popular-items")
        assert (refused.status_code, refused.json()["code"]) == (403, "wrong_origin")
        assert READABLE not in refused
    assert Api(pages.key).send("GET", "popular-items").status_code == 403


def test_only_a_live_keys_origins_pass_the_browsers_question(pages):
    def ask(origin):
        asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return Client().options("/api/v1/page", headers=asking)

    assert (ask(ORIGIN).status_code, ask(ORIGIN)[READABLE]) == (204, ORIGIN)
    assert READABLE not in ask("https://other.example")
    keys.revoke(ApiKey.objects.filter(name="pages"))
    assert READABLE not in ask(ORIGIN)


def test_a_page_can_read_its_own_answers_and_refusals_but_none_to_a_servers_key(pages, page):
    assert page.send("GET", "popular-items")[READABLE] == ORIGIN
    assert page.send("GET", "users")[READABLE] == ORIGIN
    assert Api("ppsrt_expired", Origin=ORIGIN).send("GET", "popular-items")[READABLE] == ORIGIN
    assert READABLE not in Api(pages.server.key, Origin=ORIGIN).send("GET", "popular-items")


def test_only_a_server_names_the_user_of_a_token(pages, page):
    assert page.send("POST", "tokens", {"user_id": "ann"}).status_code == 403
    assert page.send("POST", "tokens", {}).status_code == (200 if page.kind == "visitor" else 403)
    assert pages.server.send("POST", "tokens", {}).status_code == 400


def test_a_token_does_no_more_than_its_key_could(pages):
    for scope, statuses in {"recommend": [200, 403], "write": [403, 200]}.items():
        page = pages.user("ann", Api.with_key([scope]))
        sent = page.send("GET", "popular-items"), page.send("POST", "feedback", [])
        assert [each.status_code for each in sent] == statuses
    refused = Api.with_key(["metrics"]).send("POST", "tokens", {"user_id": "ann"})
    assert refused.status_code == 403


def test_no_part_of_a_token_can_be_changed(pages):
    ann, bob = pages.user("ann").key, pages.user("bob").key
    other_key = keys.find(Api.with_key().key).pk
    forged = [
        f"{bob.rpartition(':')[0]}:{ann.rpartition(':')[2]}",
        f"ppsrt_{other_key}.{ann.partition('.')[2]}",
        ann[:-1],
        ann + "é",
        "ppsrt_" + "9" * 30 + ".a:b",
    ]
    assert {Api(each).send("GET", "popular-items").status_code for each in forged} == {401}


def test_a_token_ends_with_its_time_or_its_key(pages, monkeypatch):
    user, guest, now = pages.user("ann"), pages.guest(), time.time()

    def statuses(later):
        monkeypatch.setattr(tokens, "time", type("Clock", (), {"time": lambda: now + later}))
        return [each.send("GET", "popular-items").status_code for each in (user, guest)]

    assert statuses(59 * 60) == [200, 200]
    assert statuses(61 * 60) == [401, 200]
    assert statuses(91 * 86_400) == [401, 401]
    keys.revoke(ApiKey.objects.all())
    assert statuses(0) == [401, 401]


def test_a_token_does_not_bring_back_an_erased_user(pages):
    ann, bob, click = pages.user("ann"), pages.user("bob"), [{"item_id": "food-1"}]
    ann.post("feedback", click)
    pages.server.delete("users", user_id="ann")
    assert ann.send("POST", "feedback", click).status_code == 401
    assert ann.send("POST", "connections/start", {"return_to": ORIGIN}).status_code == 401
    assert pages.server.records("users", user_id="ann") == []
    bob.post("feedback", click)
    pages.user("ann").post("feedback", click)


def test_a_guests_history_follows_them_when_they_sign_in(pages):
    guest, ann = pages.guest(), pages.user("ann")
    guest.post("feedback", likes(guest.user_id, "food-1", "food-2"))
    assert ann.post("tokens/merge", {"guest": guest.key}) == {"moved": 2}
    assert ann.post("tokens/merge", {"guest": guest.key}) == {"moved": 0}
    assert len(pages.server.records("feedback", user_id="ann")) == 2
    assert guest.send("POST", "feedback", [{"item_id": "food-3"}]).status_code == 401


def test_only_a_guests_token_can_be_merged_and_only_into_a_signed_in_user(pages):
    guest, ann, fan = pages.guest(), pages.user("ann"), pages.user("food-fan-1")
    for taken in (fan.key, "food-fan-1", guest.user_id, pages.key):
        assert ann.send("POST", "tokens/merge", {"guest": taken}).json()["code"] == "bad_guest"
    for caller in (pages.guest(), pages.visitor(), pages.server):
        assert caller.send("POST", "tokens/merge", {"guest": guest.key}).status_code == 403
    assert pages.server.records("feedback", user_id="ann") == []
