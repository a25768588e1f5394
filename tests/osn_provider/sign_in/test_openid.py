"""Each way in which an OpenID Connect sign-in is refused, and who is told of it."""

import base64
import hmac
import json
import time

import httpx
import pytest
from joserfc import jwt

from osn_provider.sign_in import flow, oauth, setup
from osn_provider.sign_in.identity import Identity
from osn_provider.sign_in.models import SignInServer
from tests.osn_provider.sign_in.conftest import (
    CLIENT_ID,
    ISSUER,
    OWN_URL,
    SECRET,
    concerns,
    new_key,
    query_of,
    refusal,
    reply,
)


def operator_is_told(issuer, words):
    assert refusal(issuer.sign_in) == "server_error"
    (advice,) = concerns()
    return words in advice


def is_refused_quietly(kept, query, error="invalid_request"):
    return (refusal(flow.complete, kept, query), concerns()) == (error, [])


def test_a_member_signs_in_and_no_token_is_kept(issuer):
    assert issuer.sign_in() == Identity("ada-1", "ada-1", "")
    issuer.claims = {"preferred_username": "ada"}
    assert issuer.sign_in() == Identity("ada-1", "ada", "")


def test_the_request_has_pkce_the_least_scope_and_new_secrets(issuer):
    (url, kept), (_, next_kept) = flow.begin(), flow.begin()
    asked = query_of(url)
    assert url.startswith(f"{ISSUER}/authorization_endpoint?")
    assert asked["redirect_uri"] == f"{OWN_URL}/connections/signed-in"
    assert (asked["scope"], asked["code_challenge_method"]) == ("openid", "S256")
    assert kept["verifier"] not in url
    assert all(kept[name] != next_kept[name] for name in ("state", "nonce", "verifier"))


def test_the_secret_goes_in_the_body_to_a_server_that_takes_it_only_there(issuer):
    issuer.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    issuer.requests.clear()
    assert issuer.sign_in().account_id == "ada-1"
    assert not any("Authorization" in each.headers for each in issuer.requests)


def test_a_new_key_works_at_once_and_the_old_one_ends(issuer):
    issuer.sign_in()
    old, issuer.key = issuer.key, new_key("second")
    assert issuer.sign_in().account_id == "ada-1"
    issuer.sign = lambda claims: jwt.encode({"alg": "ES256", "kid": "first"}, claims, old)
    assert operator_is_told(issuer, "not signed")


def test_a_forged_signature_is_refused(issuer):
    key = new_key("first")
    header = {"alg": "ES256", "kid": "first", "jwk": key.as_dict(private=False)}
    issuer.sign = lambda claims: jwt.encode(header, claims, key)
    assert operator_is_told(issuer, "not signed")


def encoded(*parts):
    """The parts of a token, written by hand because joserfc refuses to make these."""
    texts = (part if isinstance(part, bytes) else json.dumps(part).encode() for part in parts)
    return ".".join(base64.urlsafe_b64encode(text).decode().rstrip("=") for text in texts)


def test_an_unsigned_token_is_refused(issuer):
    issuer.metadata = {"id_token_signing_alg_values_supported": ["none"]}
    issuer.sign = lambda claims: encoded({"alg": "none", "kid": "first"}, claims, b"")
    assert operator_is_told(issuer, "not signed")


@pytest.mark.parametrize("shared", ["public key", "client secret", "published key"])
def test_a_token_signed_with_hs256_is_refused(issuer, shared):
    key = issuer.key.as_pem(private=False) if shared == "public key" else SECRET.encode()

    def sign(claims):
        signed = encoded({"alg": "HS256", "kid": "first"}, claims)
        return f"{signed}.{encoded(hmac.digest(key, signed.encode(), 'sha256'))}"

    if shared == "published key":
        published = {"keys": [{"kty": "oct", "kid": "first", "k": encoded(key)}]}
        issuer.intercept = lambda sent: sent.url.path == "/jwks_uri" and reply(200, published)
    issuer.metadata = {"id_token_signing_alg_values_supported": ["HS256"]}
    issuer.sign = sign
    assert operator_is_told(issuer, "not signed")


@pytest.mark.parametrize("token", ["junk", "a.b.c", "W10.W10.W10", "a.b.c.d.e", "é.é.é"])
def test_a_malformed_token_is_refused(issuer, token):
    issuer.sign = lambda claims: token
    assert operator_is_told(issuer, "not signed")


def test_a_reply_without_an_id_token_is_refused(issuer):
    issuer.sign = lambda claims: ""
    assert operator_is_told(issuer, "no ID token")


@pytest.mark.parametrize("named", ["https://other.example", f"{ISSUER}/", [ISSUER], None])
def test_a_token_of_another_issuer_is_refused(issuer, named):
    issuer.claims = {"iss": named}
    assert operator_is_told(issuer, "token's iss")


@pytest.mark.parametrize(
    ("claims", "wrong"),
    [
        ({"aud": "other"}, "aud"),
        ({"aud": "other", "azp": CLIENT_ID}, "aud"),
        ({"aud": [CLIENT_ID, "other"]}, "azp"),
        ({"aud": [CLIENT_ID, "other"], "azp": "other"}, "azp"),
    ],
)
def test_a_token_for_another_audience_is_refused(issuer, claims, wrong):
    issuer.claims = claims
    assert operator_is_told(issuer, f"token's {wrong}")


def test_an_expired_token_is_refused(issuer):
    issuer.claims = {"exp": int(time.time()) - 61}
    assert operator_is_told(issuer, "clocks")


@pytest.mark.parametrize("nonce", ["of another sign-in", None])
def test_a_token_with_the_wrong_nonce_is_refused(issuer, nonce):
    issuer.claims = {"nonce": nonce}
    assert is_refused_quietly(*issuer.authorize())


@pytest.mark.parametrize("state", ["of another browser", "", "é"])
def test_a_wrong_state_is_refused_before_any_call(issuer, state):
    kept, query = issuer.authorize()
    issuer.requests.clear()
    assert is_refused_quietly(kept, query | {"state": state})
    assert is_refused_quietly({}, query | {"state": state})
    assert issuer.requests == []


def test_the_code_of_another_browser_is_refused(issuer):
    (kept, query), (_, other) = issuer.authorize(), issuer.authorize()
    assert is_refused_quietly(kept, query | {"code": other["code"]})


def test_a_reused_code_is_refused(issuer):
    returned = issuer.authorize()
    flow.complete(*returned)
    assert is_refused_quietly(*returned)


def test_a_reply_that_names_another_issuer_is_refused(issuer):
    kept, query = issuer.authorize()
    assert is_refused_quietly(kept, query | {"iss": "https://other.example"})
    issuer.metadata = {"authorization_response_iss_parameter_supported": True}
    assert is_refused_quietly(kept, query)
    assert flow.complete(kept, query | {"iss": ISSUER}).account_id == "ada-1"


def test_a_code_is_not_sent_to_a_server_that_was_set_up_since(issuer):
    returned = issuer.authorize()
    issuer.set_up(url="https://other.example")
    issuer.requests.clear()
    assert is_refused_quietly(*returned)
    assert issuer.requests == []


def test_a_sign_in_that_is_under_way_ends_when_it_is_turned_off(issuer):
    returned = issuer.authorize()
    issuer.intercept = lambda sent: setup.turn(on=False) if sent.method == "POST" else None
    assert is_refused_quietly(*returned)


@pytest.mark.parametrize(
    ("sent", "given"),
    [
        ("access_denied", "access_denied"),
        ("temporarily_unavailable", "temporarily_unavailable"),
        ("invalid_client", "server_error"),
        ("<script>", "server_error"),
    ],
)
def test_an_error_in_the_callback_is_passed_on_and_raises_no_concern(issuer, sent, given):
    kept, query = issuer.authorize()
    assert is_refused_quietly(kept, query | {"error": sent}, given)


@pytest.mark.parametrize("code", ["", "junk", "a&client_id=other", "\0", "é", "x" * 5000], ids=len)
def test_a_strangers_code_raises_no_concern(issuer, code):
    kept, query = issuer.authorize()
    assert is_refused_quietly(kept, query | {"code": code})


def test_a_code_that_makes_the_server_fail_raises_no_concern(issuer):
    issuer.intercept = lambda sent: b"poison" in sent.content and reply(500, b"")
    kept, query = issuer.authorize()
    assert is_refused_quietly(kept, query | {"code": "poison"}, "temporarily_unavailable")


def test_a_missing_claim_is_refused(issuer):
    issuer.set_up(claim="member_number")
    assert operator_is_told(issuer, "did not send the claim member_number")


def test_a_claim_is_taken_from_the_user_info_of_the_same_member_only(issuer):
    issuer.set_up(claim="member_number")
    issuer.user_info = {"sub": "ada-1", "member_number": 42}
    assert issuer.sign_in().account_id == "42"
    issuer.user_info["sub"] = "bob-2"
    assert operator_is_told(issuer, "another member")


@pytest.mark.parametrize("value", ["", "ada ", "a\nb", "x" * 201, ["ada"], True, 1.5], ids=repr)
def test_a_claim_that_is_no_id_is_refused(issuer, value):
    issuer.set_up(claim="handle")
    issuer.claims = {"handle": value}
    assert operator_is_told(issuer, "claim handle")


def test_an_unverified_email_is_refused(issuer):
    issuer.set_up(claim="email")
    assert query_of(flow.begin()[0])["scope"] == "openid email"
    for unverified in (False, "false"):
        issuer.claims = {"email": "ada@example.org", "email_verified": unverified}
        assert is_refused_quietly(*issuer.authorize(), "access_denied")
    issuer.claims["email_verified"] = None
    assert operator_is_told(issuer, "email_verified")
    issuer.claims["email_verified"] = True
    assert issuer.sign_in().account_id == "ada@example.org"


def test_discovery_that_describes_another_issuer_is_refused(issuer):
    issuer.metadata = {"issuer": "https://other.example"}
    assert operator_is_told(issuer, "calls itself 'https://other.example'")


@pytest.mark.parametrize(
    "name", ["authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint"]
)
def test_an_endpoint_without_https_or_on_loopback_is_refused(issuer, name):
    for endpoint in ("http://id.example/x", "https://localhost/x", "javascript:alert(1)"):
        issuer.metadata = {name: endpoint}
        assert operator_is_told(issuer, "must use https")


def test_a_redirect_is_not_followed(issuer):
    issuer.intercept = lambda sent: reply(307, b"", location="https://other.example/")
    assert operator_is_told(issuer, "status 307")
    assert {each.url.host for each in issuer.requests} == {"id.example"}


@pytest.mark.parametrize("path", ["/.well-known/openid-configuration", "/jwks_uri"])
def test_a_reply_that_cannot_be_used_is_refused(issuer, path):
    for body in (b"<html>", b"[]", b"{}", b'{"keys": [1]}', b" " * (oauth.LARGEST_REPLY + 1)):
        issuer.intercept = lambda sent, body=body: sent.url.path == path and reply(200, body)
        assert operator_is_told(issuer, "")


@pytest.mark.parametrize("path", ["/.well-known", "/token_endpoint", "/jwks_uri"])
def test_a_server_that_is_down_is_a_concern_until_the_next_sign_in(issuer, path):
    def time_out(sent):
        if sent.url.path.startswith(path):
            raise httpx.ReadTimeout("")

    issuer.intercept = time_out
    assert refusal(issuer.sign_in) == "temporarily_unavailable"
    assert "cannot be reached" in concerns()[0]
    issuer.intercept = lambda sent: sent.url.path.startswith(path) and reply(503, b"")
    assert refusal(issuer.sign_in) == "temporarily_unavailable"
    assert "status 503" in concerns()[0]
    issuer.intercept = lambda sent: None
    issuer.sign_in()
    assert concerns() == []


def test_a_client_secret_that_was_replaced_is_a_concern(issuer):
    issuer.secret = "another"
    assert operator_is_told(issuer, "refuses the client id or its secret")


@pytest.mark.parametrize(
    ("answer", "words"),
    [(b"<h1>Blocked</h1>", "status 403"), ({"error": "unsupported_grant_type"}, "code flow")],
)
def test_a_server_that_refuses_every_code_is_a_concern(issuer, answer, words):
    issuer.intercept = lambda sent: sent.method == "POST" and reply(403, answer)
    assert operator_is_told(issuer, words)


def test_nobody_signs_in_before_it_is_set_up(issuer):
    SignInServer.objects.all().delete()
    assert refusal(flow.begin) == "temporarily_unavailable"
