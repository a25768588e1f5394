"""Each way for a connection to be refused. None leaves a link at either party."""

import json
import secrets
import uuid
from datetime import timedelta

import pytest
from django.db.models import F
from django.db.models.functions import Now

from osn_provider import partners
from osn_provider.connections import attempts
from osn_provider.connections.attempt_models import Attempt
from osn_provider.connections.models import ConsentPage
from osn_provider.models import Partner
from osn_provider.sign_in.identity import Identity
from osn_provider.sign_in.models import SignInServer
from ppsr.exchange import messages
from recommender.connections.models import ConnectionAttempt
from recommender.exchange import pairing
from recommender.exchange.client import poll_notices
from recommender.exchange.models import Provider
from recommender.models import User
from tests.api import Api
from tests.connections.conftest import RETURN_TO, add_consent_page, problem, query_of, wording
from tests.exchange.conftest import provider_request


def random_secret():
    return secrets.token_urlsafe(32)


def changing_redemption(shop, **changes):
    def meddle(step, body, deliver):
        if step == "redemption":
            body = json.dumps(json.loads(body) | changes).encode()
        return deliver(body)

    shop.wire.meddle = meddle


@pytest.mark.parametrize("code", [random_secret(), "short", "é" * 43], ids=["random", "short", "é"])
def test_a_wrong_code_is_refused(shop, code):
    callback = shop.agree(shop.start())
    assert problem(shop.try_to_finish(callback | {"code": code})) == (400, "bad_code")
    # There is no second guess.
    assert problem(shop.try_to_finish(callback)) == (400, "used_state")
    assert shop.has_no_link()


def test_an_expired_code_is_refused(shop):
    callback = shop.agree(shop.start())
    Attempt.objects.update(expires_at=F("expires_at") - timedelta(minutes=5))
    assert problem(shop.try_to_finish(callback)) == (400, "bad_code")
    assert shop.has_no_link()


def test_a_reused_code_is_refused_and_ends_the_link_that_it_made(shop):
    shop.connect()
    assert problem(shop.send_again(shop.wire.of("redemption")[0])) == (400, "bad_code")
    poll_notices()
    assert shop.has_no_link()


def test_someone_who_saw_a_used_code_can_neither_use_it_nor_end_its_link(shop):
    code = shop.connect()["code"]
    own = shop.agree(shop.start("eve"), "eve")
    assert problem(shop.try_to_finish(own | {"code": code}, "eve")) == (400, "bad_code")
    shop.work("exchange")
    assert shop.links() == {"ann": "ada"}


def test_a_stolen_code_is_refused_in_another_attempt(shop):
    code = shop.agree(shop.start())["code"]
    own = shop.agree(shop.start("eve"), "eve")
    assert problem(shop.try_to_finish(own | {"code": code}, "eve")) == (400, "bad_code")
    assert shop.has_no_link()


def test_a_wrong_verifier_is_refused(shop):
    callback = shop.agree(shop.start())
    changing_redemption(shop, code_verifier=random_secret())
    assert problem(shop.try_to_finish(callback)) == (400, "bad_code")
    assert shop.has_no_link()


def test_a_code_is_refused_for_another_return_address(shop):
    ConsentPage.objects.update(return_addresses=[RETURN_TO, f"{RETURN_TO}/too"])
    callback = shop.agree(shop.start())
    changing_redemption(shop, redirect_uri=f"{RETURN_TO}/too")
    assert problem(shop.try_to_finish(callback)) == (400, "bad_code")
    assert shop.has_no_link()


def test_another_partners_code_is_refused_even_with_its_verifier(shop):
    rival = partners.add(name="rival").partition(":")[0]
    add_consent_page("rival")
    callback = shop.agree(shop.start())

    def as_rival(step, body, deliver):
        if step != "redemption":
            return deliver()
        path = f"/exchange/v1/connections/{Attempt.objects.get().reference}/redemption"
        response = provider_request("PUT", path, rival, body)
        return response.status_code, response.content

    shop.wire.meddle = as_rival
    assert problem(shop.try_to_finish(callback)) == (400, "bad_code")
    assert shop.has_no_link()


def test_another_partner_cannot_cancel_an_attempt_or_learn_its_link(shop):
    rival = partners.add(name="rival").partition(":")[0]
    callback = shop.agree(shop.start())
    path = f"/exchange/v1/connections/{Attempt.objects.get().reference}/cancellation"
    body = messages.Cancellation(version=2).encode()
    assert provider_request("PUT", path, rival, body).json()["links"] == []
    assert shop.finish(callback) == "connected"
    assert provider_request("PUT", path, rival, body).json()["links"] == []


def test_a_wrong_state_is_refused(shop):
    callback = shop.agree(shop.start()) | {"state": random_secret()}
    assert problem(shop.try_to_finish(callback)) == (400, "unknown_state")
    assert shop.has_no_link()


def test_an_expired_state_is_refused(shop):
    callback = shop.agree(shop.start())
    ConnectionAttempt.objects.update(created_at=Now() - timedelta(minutes=36))
    assert problem(shop.try_to_finish(callback)) == (400, "expired_state")
    assert shop.has_no_link()


def test_a_reused_state_is_refused(shop):
    callback = shop.agree(shop.start())
    assert shop.finish({"state": callback["state"], "error": "access_denied"}) == "declined"
    assert problem(shop.try_to_finish(callback)) == (400, "used_state")
    assert shop.has_no_link()


def test_an_old_callback_does_not_bring_back_a_link_that_has_ended(shop):
    callback = shop.connect()
    shop.api.post("users", [{"user_id": "ann", "social_id": ""}])
    assert problem(shop.try_to_finish(callback)) == (400, "used_state")
    poll_notices()
    assert shop.has_no_link()


def test_finishing_as_another_user_is_refused(shop):
    # Eve starts, and gets Ada to agree. Ada comes back to her own session at the shop.
    callback = shop.agree(shop.start("eve"), "ada")
    assert problem(shop.try_to_finish(callback, "ann")) == (403, "wrong_user")
    assert problem(shop.try_to_finish(callback, "eve")) == (400, "used_state")
    assert shop.has_no_link()
    assert not User.objects.exists()


def test_a_wrong_issuer_is_refused(shop):
    callback = shop.agree(shop.start()) | {"iss": "https://other.example"}
    assert problem(shop.try_to_finish(callback)) == (400, "wrong_issuer")
    assert not shop.wire.of("redemption")
    assert shop.has_no_link()


def test_a_code_is_not_sent_to_a_provider_that_was_paired_since(shop):
    callback = shop.agree(shop.start())
    Provider.objects.update(url="https://other.example")
    assert problem(shop.try_to_finish(callback)) == (400, "unknown_state")
    assert not shop.wire.of("redemption")
    assert shop.has_no_link()


def test_an_unregistered_return_to_is_refused_however_near(shop):
    for address in [
        "https://evil.example/connected",
        f"{RETURN_TO}/",
        f"{RETURN_TO}/../elsewhere",
        f"{RETURN_TO}?next=https://evil.example",
        f"{RETURN_TO}#part",
        RETURN_TO[:-1],
        RETURN_TO.replace("https", "http"),
        RETURN_TO.replace("shop", "SHOP"),
        RETURN_TO.replace("connected", "%63onnected"),
        RETURN_TO.replace(".example", ".example:443"),
        RETURN_TO.replace(".example", ".example.evil.example"),
        RETURN_TO.replace(".example", ".example@evil.example"),
    ]:
        assert problem(shop.try_to_start(return_to=address)) == (400, "unregistered_return_to")
    assert not Attempt.objects.exists()
    assert not ConnectionAttempt.objects.exists()
    assert shop.has_no_link()


def test_a_request_without_a_challenge_is_refused(shop):
    secret = partners.add(name="shop").partition(":")[0]
    request = {"version": 2, "redirect_uri": RETURN_TO, "state": random_secret()}
    plain = {"code_challenge": random_secret(), "code_challenge_method": "plain"}
    for more in ({}, {"code_challenge": ""}, plain):
        path = f"/exchange/v1/connections/{uuid.uuid4()}"
        response = provider_request("PUT", path, secret, json.dumps(request | more))
        assert problem(response) == (400, "bad_message")
    assert not Attempt.objects.exists()


CHANGES = {
    "expired": lambda: Attempt.objects.update(expires_at=F("expires_at") - timedelta(minutes=30)),
    "address removed": lambda: ConsentPage.objects.update(return_addresses=[]),
    "page removed": lambda: ConsentPage.objects.all().delete(),
    "partner revoked": lambda: partners.revoke(Partner.objects.all()),
    "agreement ended": lambda: Partner.objects.update(expires_at=Now()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_browser_is_sent_back_for_a_request_that_no_longer_holds(shop, change):
    named = query_of(shop.start())
    attempt = attempts.find(**named)
    CHANGES[change]()
    with pytest.raises(attempts.Unusable):
        attempts.find(**named)
    with pytest.raises(attempts.Unusable):
        attempts.agree(attempt, Identity("ada", "@ada"), wording())
    with pytest.raises(attempts.Unusable):
        attempts.refuse(attempt, "access_denied")


def test_a_wrong_request_uri_or_client_id_is_refused(shop):
    named = query_of(shop.start())
    for wrong in ({"client_id": "0"}, {"client_id": ""}, {"request_uri": "\0"}):
        with pytest.raises(attempts.Unusable):
            attempts.find(**named | wrong)


def test_an_answered_request_cannot_be_answered_by_another_member(shop):
    url = shop.start()
    callback = shop.agree(url, "ada")
    with pytest.raises(attempts.Unusable):
        shop.agree(url, "eve")
    shop.finish(callback)
    with pytest.raises(attempts.Unusable):
        shop.agree(url, "ada")
    assert shop.links() == {"ann": "ada"}


def answering(status, body):
    def arrange(shop):
        shop.wire.meddle = lambda step, content, deliver: (status, body)

    return arrange


OBSTACLES = {
    (422, "not_paired"): lambda shop: pairing.unpair(),
    (422, "no_sign_in"): lambda shop: SignInServer.objects.all().delete(),
    (422, "no_sign_in", "off"): lambda shop: SignInServer.objects.update(is_on=False),
    (422, "no_consent_page"): lambda shop: ConsentPage.objects.all().delete(),
    (422, "agreement_expired"): lambda shop: Partner.objects.update(expires_at=Now()),
    (422, "pairing_broken"): lambda shop: partners.revoke(Partner.objects.all()),
    (422, "pairing_broken", "identity"): lambda shop: Provider.objects.update(fingerprint="0" * 64),
    (422, "provider_too_old"): answering(404, b'{"code": "not_found", "detail": "No such route."}'),
    (503, "provider_unavailable"): answering(502, b"Bad gateway"),
}


@pytest.mark.parametrize("expected", OBSTACLES, ids=lambda key: " ".join(key[1:]))
def test_a_start_that_cannot_work_says_why(shop, expected):
    OBSTACLES[expected](shop)
    assert problem(shop.try_to_start()) == expected[:2]
    assert not ConnectionAttempt.objects.exists()


def test_a_provider_cannot_have_the_shop_redirect_to_a_script(shop):
    def meddle(step, body, deliver):
        status, reply = deliver()
        return status, json.dumps(json.loads(reply) | {"consent_url": "javascript:f()"}).encode()

    shop.wire.meddle = meddle
    assert problem(shop.try_to_start()) == (422, "pairing_broken")


def test_attempts_are_bounded_for_a_user_and_for_a_partner(shop, monkeypatch):
    monkeypatch.setattr("recommender.connections.flow.MOST_ATTEMPTS_PER_USER", 2)
    monkeypatch.setattr(attempts, "MOST_OPEN", 3)
    shop.start("ann")
    shop.start("ann")
    assert problem(shop.try_to_start("ann")) == (429, "too_many_attempts")
    url = shop.start("bob")
    assert problem(shop.try_to_start("cat")) == (429, "too_many_attempts")
    shop.finish(shop.agree(url), "bob")
    assert shop.try_to_start("cat").status_code == 200


def test_a_callback_needs_either_a_code_or_an_error(shop):
    callback = shop.agree(shop.start())
    for body in ({"state": callback["state"]}, callback | {"error": "access_denied"}):
        assert problem(shop.try_to_finish(body)) == (400, "bad_parameters")
    assert shop.finish(callback) == "connected"


def test_only_a_key_that_may_write_connects_and_disconnects(shop):
    reader = Api.with_key(["read"])
    assert reader.get("connections", user_id="ann") == {"connected": False}
    assert Api.with_key(["write"]).get("connections", user_id="ann") == {"connected": False}
    assert Api.with_key(["recommend"]).send("GET", "connections", user_id="ann").status_code == 403
    assert reader.send("DELETE", "connections", user_id="ann").status_code == 403
    for route in ("connections/start", "connections/finish"):
        assert reader.send("POST", route, {}).status_code == 403
