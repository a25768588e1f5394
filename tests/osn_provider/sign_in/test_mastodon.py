"""Signing in at Mastodon, over real sockets to the stand-in."""

import httpx
import pytest
from django.core.management import CommandError

from osn_provider.mastodon.client import SCOPES
from osn_provider.sign_in import flow, servers
from osn_provider.sign_in.identity import CALLBACK_PATH
from ppsr_tools.stand_in import StandIn
from ppsr_tools.stand_in.messages import Reply
from tests.osn_provider.sign_in.conftest import OWN_URL, concerns, query_of, refusal


@pytest.fixture
def mastodon(set_sign_in):
    with StandIn() as mastodon:
        mastodon.ada = mastodon.world.add_account("ada")
        mastodon.command = ["mastodon", mastodon.url, f"--own-url={OWN_URL}"]
        set_sign_in(*mastodon.command)
        yield mastodon


def authorize(mastodon, **answer):
    """A member begins and answers. Returns the arguments of `flow.complete`."""
    url, kept = flow.begin()
    reply = httpx.post(url, data={"account": mastodon.ada.id} | answer, trust_env=False)
    return kept, query_of(reply.headers["Location"])


def test_one_command_registers_an_app_with_which_a_member_signs_in(mastodon):
    (app,) = mastodon.world.apps.values()
    assert (app.scopes, app.redirect_uris) == (set(SCOPES), [OWN_URL + CALLBACK_PATH])
    identity = flow.complete(*authorize(mastodon))
    assert (identity.account_id, identity.name) == (mastodon.ada.id, "@ada")
    token = mastodon.world.tokens[identity.token]
    assert (token.account, token.scopes) == (mastodon.ada, set(SCOPES))


def test_setting_up_again_keeps_the_app_while_it_fits(mastodon, set_sign_in):
    set_sign_in(*mastodon.command, "--name=Our town")
    assert (len(mastodon.world.apps), servers.current().name) == (1, "Our town")
    returned = authorize(mastodon)
    mastodon.world.apps.clear()
    assert refusal(flow.complete, *returned) == "server_error"
    assert "refuses the client" in concerns()[0]
    set_sign_in(*mastodon.command)
    assert (len(mastodon.world.apps), concerns()) == (1, [])
    set_sign_in(*mastodon.command, "--own-url=https://moved.example")
    app = mastodon.world.apps[servers.current().client_id]
    assert app.redirect_uris == [f"https://moved.example{CALLBACK_PATH}"]


def test_an_app_that_the_operator_made_is_checked(mastodon, set_sign_in):
    app = mastodon.world.add_app("Own", [OWN_URL + CALLBACK_PATH], SCOPES)
    command = [*mastodon.command, f"--client-id={app.client_id}"]
    with pytest.raises(CommandError, match="refuses the client id or its secret"):
        set_sign_in(*command, typed="wrong")
    set_sign_in(*command, typed=app.client_secret)
    assert mastodon.world.tokens[flow.complete(*authorize(mastodon)).token].app is app


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        ("/.well-known", Reply(404), "4.3 or later"),
        ("/api/v1/apps", Reply(429, b'{"error": "Too many"}'), "did not register"),
        ("/api/v1/apps", Reply(307, headers={"Location": "/oauth/token"}), "did not register"),
    ],
)
def test_a_server_that_cannot_be_used_is_not_saved(mastodon, set_sign_in, path, reply, words):
    mastodon.intercept = lambda request: reply if request.path.startswith(path) else None
    mastodon.requests.clear()
    with pytest.raises(CommandError, match=words):
        set_sign_in(*mastodon.command, "--own-url=https://moved.example")
    assert servers.current().own_url == OWN_URL
    assert "/oauth/token" not in [each.path for each in mastodon.requests]


def test_a_member_who_denies_has_declined(mastodon):
    assert refusal(flow.complete, *authorize(mastodon, answer="deny")) == "access_denied"


def test_the_code_of_another_browser_is_refused(mastodon):
    (kept, query), (_, other) = authorize(mastodon), authorize(mastodon)
    assert refusal(flow.complete, kept, query | {"code": other["code"]}) == "invalid_request"
    assert (mastodon.world.tokens, concerns()) == ({}, [])


def test_a_token_with_fewer_scopes_is_refused(mastodon):
    assert refusal(flow.complete, *authorize(mastodon, scope=SCOPES[0])) == "access_denied"
    assert concerns() == []


def test_a_suspended_member_is_refused(mastodon):
    returned = authorize(mastodon)
    mastodon.ada.is_suspended = True
    assert (refusal(flow.complete, *returned), concerns()) == ("access_denied", [])


def test_a_server_that_is_down_is_an_outage(mastodon):
    returned = authorize(mastodon)
    mastodon.is_down = True
    assert refusal(flow.begin) == refusal(flow.complete, *returned) == "temporarily_unavailable"
    assert "status 503" in concerns()[0]
