"""From Connect to a link at both parties, and all that can happen on the way."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from django.apps import apps
from django.db import connection
from django.db.models.functions import Now

from osn_provider import consent
from osn_provider.connections import attempts, unfinished
from osn_provider.connections.attempt_models import Attempt
from osn_provider.connections.models import Agreement, ConsentPage
from osn_provider.models import Account, Charge, Link, Partner
from osn_provider.sign_in.identity import Identity
from ppsr_party.console import funnel
from ppsr_party.privacy.models import AuditEntry
from recommender.connections import attempts as shop_attempts
from recommender.connections import back_channel, endings
from recommender.connections.models import ConnectionAttempt, UnsettledRedemption
from recommender.exchange.client import poll_notices
from recommender.exchange.models import Exchange, Provider
from recommender.models import User
from tests.backups import run
from tests.connections.conftest import PROVIDER_URL, RETURN_TO, problem, query_of, wording


def everything_stored():
    """Every row of both parties, as text."""
    rows = (
        row
        for model in apps.get_models()
        if model._meta.managed
        for row in model._base_manager.values_list()
    )
    return " ".join(
        repr(bytes(value) if isinstance(value, memoryview) else value)
        for row in rows
        for value in row
    )


def after_redemption(shop, event):
    """`event` happens once the provider has made the link, and before the shop hears of it."""

    def meddle(step, body, deliver):
        reply = deliver()
        if step == "redemption":
            shop.wire.meddle = None
            event()
        return reply

    shop.wire.meddle = meddle


def lose_the_reply():
    raise httpx.ReadTimeout("lost")


def test_a_member_who_agrees_is_linked_at_both_parties_and_not_before(shop, tokens):
    url = shop.start()
    assert url.startswith(f"{PROVIDER_URL}/connections/authorize?")
    assert query_of(url).keys() == {"client_id", "request_uri"}
    callback = shop.agree(url, token="mastodon-token")
    assert callback.keys() == {"code", "state", "iss"}
    assert callback["iss"] == PROVIDER_URL
    assert not Account.objects.exists()
    assert not User.objects.exists()
    assert not tokens
    agreed_at = Attempt.objects.get().agreed_at
    assert shop.api.get("connections", user_id="ann") == {"connected": False}

    assert shop.finish(callback) == "connected"
    assert shop.links() == {"ann": "ada"}
    assert shop.api.get("connections", user_id="ann") == {"connected": True}
    agreement = Agreement.objects.get()
    assert (agreement.wording, agreement.agreed_at) == (wording(), agreed_at)
    assert tokens == [("start", "ada", "mastodon-token")]
    steps = {"started": 1, "agreed": 1, "connected": 1}
    assert funnel.totals() == {"": steps, "shop": steps}


def test_a_return_address_keeps_its_own_query(shop):
    address = f"{RETURN_TO}?page=social"
    ConsentPage.objects.update(return_addresses=[address])
    callback = shop.agree(shop.try_to_start(return_to=address).json()["url"])
    assert callback.pop("page") == "social"
    assert shop.finish(callback) == "connected"


def test_no_secret_is_stored_in_the_clear_and_no_id_goes_where_it_must_not(shop, tokens):
    url = shop.start("shopper-4711")
    callback = shop.agree(url, token="mastodon-token")
    stored = everything_stored()
    shop.finish(callback, "shopper-4711")
    stored += everything_stored()
    verifier = json.loads(shop.wire.of("redemption")[0].body)["code_verifier"]
    request = query_of(url)["request_uri"].rpartition(":")[2]
    assert "shopper-4711" in stored
    for secret in (callback["code"], callback["state"], verifier, request, "mastodon-token"):
        assert secret not in stored
    social_id = Link.objects.get().social_id
    assert social_id not in f"{url} {callback} {list(AuditEntry.objects.values())}"
    assert not [call for call in shop.wire.calls if "shopper-4711" in f"{call.path} {call.body}"]


def test_both_parties_log_each_message_under_the_attempt(shop):
    shop.connect()
    entries = AuditEntry.objects.filter(reference=Attempt.objects.get().reference)
    logged = {entry.event: entry.details.get("sha256") for entry in entries}
    for name in ("PushedRequest", "Invitation", "Redemption", "Grant"):
        assert logged[f"sent {name}"] == logged[f"received {name}"] is not None
    assert {"connected", "wording agreed to"} < logged.keys()


@pytest.mark.parametrize(
    ("error", "outcome"), [("access_denied", "declined"), ("server_error", "unavailable")]
)
def test_declining_or_an_outage_returns_to_the_shop_with_an_outcome(shop, error, outcome):
    url = shop.start()
    callback = shop.refuse(url, error)
    assert (callback["error"], callback["iss"]) == (error, PROVIDER_URL)
    assert shop.refuse(url, error) == callback
    assert [shop.finish(callback), shop.finish(callback)] == [outcome, outcome]
    assert shop.has_no_link()
    declined = {party: steps["declined"] for party, steps in funnel.totals().items()}
    assert declined == dict.fromkeys(["", "shop"], int(outcome == "declined"))
    with pytest.raises(attempts.Unusable):
        shop.agree(url)


def test_going_back_to_decline_cancels_the_code(shop, tokens):
    url = shop.start()
    callback = shop.agree(url, token="mastodon-token")
    shop.refuse(url)
    assert problem(shop.try_to_finish(callback)) == (400, "bad_code")
    assert tokens == [("discard", "ada", "mastodon-token")]
    assert shop.has_no_link()


def test_a_double_click_on_agree_connects_once(shop, tokens):
    url = shop.start()
    shop.agree(url, token="mastodon-token")
    assert shop.finish(shop.agree(url, token="mastodon-token")) == "connected"
    assert tokens == [("start", "ada", "mastodon-token")]
    assert funnel.totals()["shop"]["agreed"] == 1


def test_a_reload_of_the_callback_gets_the_same_answer(shop):
    assert shop.finish(shop.connect()) == "connected"
    assert len(shop.wire.of("redemption")) == 1
    assert shop.links() == {"ann": "ada"}


def test_a_second_finish_waits_for_the_first(shop, monkeypatch):
    callback = shop.agree(shop.start())
    is_waiting, second = threading.Event(), []

    def finish_again():
        try:
            return shop.finish(callback)
        finally:
            connection.close()

    def begin_second():
        monkeypatch.setattr("recommender.connections.flow.time.sleep", lambda _: is_waiting.set())
        second.append(pool.submit(finish_again))
        assert is_waiting.wait(10)

    with ThreadPoolExecutor(1) as pool:
        after_redemption(shop, begin_second)
        assert [shop.finish(callback), second[0].result()] == ["connected", "connected"]
    assert len(shop.wire.of("redemption")) == 1
    assert shop.links() == {"ann": "ada"}


def test_agreeing_again_keeps_the_link_and_records_the_new_wording(shop):
    shop.connect()
    social_id = Link.objects.get().social_id
    attempt = attempts.find(**query_of(shop.start()))
    shop.finish(query_of(attempts.agree(attempt, Identity("ada", "@ada"), wording("New words."))))
    assert User.objects.get().social_id == social_id
    assert Agreement.objects.get().wording.text == "New words."
    assert Attempt.objects.count() == 1


def test_connecting_another_account_ends_the_first_link(shop):
    shop.connect("ann", "ada")
    shop.connect("ann", "bea")
    shop.work("exchange")
    assert shop.links() == {"ann": "bea"}


@pytest.mark.slow
def test_a_list_follows_at_once_and_moves_to_a_second_shop_account_for_free(busy_shop, world):
    busy_shop.api.delete("connections", user_id="new-jazz")
    busy_shop.connect("first", "a:new-jazz")
    world.settle()
    items = Exchange.objects.get(user__external_id="first").items
    assert items
    busy_shop.connect("second", "a:new-jazz")
    world.settle()
    assert Exchange.objects.get(user__external_id="second").items == items
    assert busy_shop.links()["second"] == "a:new-jazz"
    assert "first" not in busy_shop.links()
    assert Charge.objects.count() == 1


def test_disconnecting_ends_the_link_at_both_parties_without_a_poll(shop):
    shop.connect()
    for user_id in ("ann", "ann", "nobody"):
        shop.api.delete("connections", user_id=user_id)
    assert shop.work("exchange") == 1
    assert shop.has_no_link()
    assert not Attempt.objects.exists()
    assert User.objects.get().external_id == "ann"


def test_a_disconnection_during_an_outage_crosses_with_a_later_poll(shop):
    shop.connect()
    shop.wire.meddle = lambda step, body, deliver: (502, b"")
    shop.api.delete("connections", user_id="ann")
    shop.work("exchange")
    assert Link.objects.exists()
    shop.wire.meddle = None
    poll_notices()
    assert shop.has_no_link()


@pytest.mark.parametrize("end", ["shop", "provider"])
def test_an_ending_that_has_not_crossed_yet_spares_the_new_link(shop, end):
    shop.connect()
    old_id = Link.objects.get().social_id
    if end == "shop":
        shop.api.delete("connections", user_id="ann")
    else:
        consent.withdraw(Link.objects.all())
    callback = shop.agree(shop.start())
    after_redemption(shop, poll_notices)
    assert shop.finish(callback) == "connected"
    shop.work("exchange")
    poll_notices()
    assert shop.links() == {"ann": "ada"}
    assert Link.objects.get().social_id != old_id


def test_the_ending_of_a_first_shop_account_spares_the_link_of_a_second(shop):
    shop.connect("first")
    callback = shop.agree(shop.start("second"))
    shop.api.delete("users", user_id="first")
    after_redemption(shop, poll_notices)
    assert shop.finish(callback, "second") == "connected"
    poll_notices()
    assert shop.links() == {"second": "ada"}


def test_a_lost_reply_leaves_no_link_at_the_provider(shop):
    callback = shop.agree(shop.start())
    after_redemption(shop, lose_the_reply)
    assert [shop.finish(callback), shop.finish(callback)] == ["unavailable", "unavailable"]
    assert Link.objects.exists()
    shop.work("exchange")
    assert shop.has_no_link()
    assert not UnsettledRedemption.objects.exists()


def test_a_lost_reply_spares_the_link_that_the_user_had(shop):
    shop.connect()
    callback = shop.agree(shop.start())
    after_redemption(shop, lose_the_reply)
    assert shop.finish(callback) == "unavailable"
    shop.work("exchange")
    assert shop.links() == {"ann": "ada"}


def test_a_redemption_that_arrives_after_its_cancellation_links_nobody(shop, tokens):
    callback, delayed = shop.agree(shop.start(), token="mastodon-token"), []

    def delay(step, body, deliver):
        delayed.append(deliver)
        lose_the_reply()

    shop.wire.meddle = delay
    assert shop.finish(callback) == "unavailable"
    shop.wire.meddle = None
    shop.work("exchange")
    assert delayed[0]()[0] == 400
    assert shop.has_no_link()
    assert tokens == [("discard", "ada", "mastodon-token")]


def test_a_crash_after_the_redemption_leaves_no_link_at_the_provider(shop):
    callback = shop.agree(shop.start())
    after_redemption(shop, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        shop.finish(callback)
    endings.report_if_due()
    assert Link.objects.exists(), "The request might still be at work."
    UnsettledRedemption.objects.update(due_at=Now())
    endings.report_if_due()
    assert shop.has_no_link()


def test_a_request_that_stalls_until_it_is_cancelled_links_nobody(shop):
    def cancel():
        UnsettledRedemption.objects.update(due_at=Now())
        endings.report_if_due()

    callback = shop.agree(shop.start())
    after_redemption(shop, cancel)
    assert problem(shop.try_to_finish(callback)) == (400, "unknown_state")
    assert shop.has_no_link()


@pytest.mark.parametrize("is_stored", [False, True], ids=["unknown", "stored"])
def test_a_guest_who_is_merged_on_the_way_finishes_under_their_new_id(shop, is_stored):
    if is_stored:
        shop.api.post("users", [{"user_id": "guest"}])
    callback = shop.agree(shop.start("guest"))
    shop.api.post("users/merge", {"from": "guest", "into": "ann"})
    assert shop.finish(callback, "ann") == "connected"
    assert shop.links() == {"ann": "ada"}
    assert User.objects.count() == 1


@pytest.mark.parametrize("route", ["users", "connections"], ids=["erased", "disconnected"])
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_user_who_leaves_on_the_way_is_not_linked(shop, route, when):
    callback = shop.agree(shop.start())
    if when == "before":
        shop.api.delete(route, user_id="ann")
    else:
        after_redemption(shop, lambda: shop.api.delete(route, user_id="ann"))
    assert problem(shop.try_to_finish(callback)) == (400, "unknown_state")
    shop.work("exchange")
    assert shop.has_no_link()
    assert not User.objects.exists()
    assert not ConnectionAttempt.objects.exists()


@pytest.mark.parametrize("is_stored", [False, True], ids=["unknown", "stored"])
def test_an_account_that_is_erased_after_agreeing_is_not_linked(shop, tokens, settings, is_stored):
    if is_stored:
        Account.objects.create(external_id="ada")
    callback = shop.agree(shop.start(), token="mastodon-token")
    urls, settings.ROOT_URLCONF = settings.ROOT_URLCONF, "ppsr_site.urls.provider"
    shop.api.delete("accounts", account_id="ada")
    settings.ROOT_URLCONF = urls
    assert tokens == [("discard", "ada", "mastodon-token")]
    assert problem(shop.try_to_finish(callback)) == (400, "bad_code")
    assert shop.has_no_link()
    assert not Account.objects.exists()
    assert not Attempt.objects.exists()


def test_a_member_who_disconnects_after_agreeing_again_is_not_linked(shop):
    shop.connect()
    callback = shop.agree(shop.start())
    consent.withdraw(Link.objects.all())
    assert problem(shop.try_to_finish(callback)) == (400, "bad_code")
    shop.work("exchange")
    assert shop.has_no_link()


def test_an_agreement_that_ends_on_the_way_is_an_outage_to_the_user(shop):
    callback = shop.agree(shop.start())
    Partner.objects.update(expires_at=Now())
    assert shop.finish(callback) == "unavailable"
    shop.work("exchange")
    assert shop.has_no_link()
    assert not Attempt.objects.exists()


def test_abandoned_attempts_are_pruned_with_their_tokens(shop, tokens):
    shop.connect("bob", "bea")
    shop.start()
    shop.agree(shop.start(), token="mastodon-token")
    for expected in [(3, 3), (1, 0)]:
        unfinished.prune()
        shop_attempts.prune()
        assert (Attempt.objects.count(), ConnectionAttempt.objects.count()) == expected
        Attempt.objects.update(expires_at=Now())
        ConnectionAttempt.objects.update(created_at=Now() - timedelta(minutes=36))
    assert tokens == [("discard", "ada", "mastodon-token")]
    assert shop.links() == {"bob": "bea"}


def test_an_export_has_the_users_attempts(shop):
    shop.start()
    (started,) = shop.api.get("users/export", user_id="ann")["connection_attempts"]
    assert started.keys() == {"created_at", "issuer", "return_to", "outcome"}
    shop.connect()
    exported = shop.api.get("users/export", user_id="ann")
    assert [each["outcome"] for each in exported["connection_attempts"]] == ["", "connected"]
    assert "connected" in [entry["event"] for entry in exported["audit_log"]]


@pytest.mark.slow
def test_a_restore_brings_back_no_state_or_code_that_works(shop, tmp_path):
    url = shop.start()
    callback = shop.agree(url)
    run("backup", tmp_path / "both")
    shop.finish(callback)
    (redemption,) = shop.wire.of("redemption")
    run("restore", tmp_path / "both", "--replace")
    assert problem(shop.try_to_finish(callback)) == (400, "unknown_state")
    assert problem(shop.send_again(redemption)) == (400, "bad_code")
    assert shop.has_no_link()


def test_no_transaction_is_open_while_the_provider_is_called(shop):
    def meddle(step, body, deliver):
        assert not connection.in_atomic_block
        return deliver()

    shop.wire.meddle = meddle
    shop.connect()


def test_a_silent_provider_is_given_up_on(shop, monkeypatch):
    monkeypatch.setattr(back_channel, "DEADLINE_SECONDS", 0.2)
    waits = []
    with socket.create_server(("127.0.0.1", 0)) as silent, httpx.Client(trust_env=False) as http:
        http.event_hooks["request"] = [lambda request: waits.append(request.extensions["timeout"])]
        monkeypatch.setattr("ppsr_party.calls._http", lambda may_use_proxy: http)
        Provider.objects.update(url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert problem(shop.try_to_start()) == (503, "provider_unavailable")
    assert max(waits[0].values()) <= 0.2


def test_a_finish_that_finds_no_thread_free_can_be_sent_again(shop, monkeypatch):
    callback = shop.agree(shop.start())
    monkeypatch.setattr(back_channel, "_waiting", threading.Semaphore(0))
    assert problem(shop.try_to_finish(callback)) == (503, "provider_unavailable")
    back_channel._waiting.release()
    assert shop.finish(callback) == "connected"
