"""An OpenID Connect server in this process, which can be made to say anything."""

import base64
import io
import json
import time
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from django.core.management import call_command
from joserfc import jwt
from joserfc.jwk import ECKey

from osn_provider.admin.sign_in import failing_sign_in
from osn_provider.sign_in import flow, setup
from osn_provider.sign_in.identity import SignInFailed

ISSUER, OWN_URL = "https://id.example", "https://provider.example"
CLIENT_ID, SECRET = "provider", "a-client-secret-of-more-than-32-bytes"


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def concerns():
    return [each.advice for each in failing_sign_in()]


def refusal(step, *arguments):
    """The error that the member's shop is given."""
    with pytest.raises(SignInFailed) as raised:
        step(*arguments)
    return raised.value.error


def new_key(name):
    return ECKey.generate_key("P-256", {"kid": name})


def reply(status, body, **headers):
    text = body if isinstance(body, bytes) else json.dumps(body).encode()
    return httpx.Response(status, headers=headers, stream=httpx.ByteStream(text))


class Issuer:
    def __init__(self):
        self.key, self.secret = new_key("first"), SECRET
        # Each changes what is sent. None leaves a name out.
        self.metadata, self.claims = {}, {}
        self.user_info = {"sub": "ada-1"}
        self.sign = lambda claims: jwt.encode(
            {"alg": "ES256", "kid": self.key.kid}, claims, self.key
        )
        # Sees each request first. If it returns a reply, that is the answer.
        self.intercept = lambda request: None
        self.requests, self._codes = [], {}

    def set_up(self, **changes):
        values = {"url": ISSUER, "own_url": OWN_URL, "client_id": CLIENT_ID, "secret": SECRET}
        return setup.use_openid(**values | changes)

    def authorize(self):
        """A member begins and signs in. Returns the arguments of `flow.complete`."""
        url, kept = flow.begin()
        code = f"code-{len(self.requests)}"
        self._codes[code] = query_of(url)
        return kept, {"code": code, "state": query_of(url)["state"]}

    def sign_in(self):
        return flow.complete(*self.authorize())

    def answer(self, request):
        self.requests.append(request)
        origin = f"{request.url.scheme}://{request.url.host}"
        if intercepted := self.intercept(request):
            return intercepted
        match request.url.path:
            case "/.well-known/openid-configuration":
                endpoints = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint")
                usual = {name: f"{origin}/{name}" for name in (*endpoints, "jwks_uri")}
                return reply(200, _changed(usual | {"issuer": origin}, self.metadata))
            case "/jwks_uri":
                return reply(200, {"keys": [self.key.as_dict(private=False)]})
            case "/userinfo_endpoint":
                assert request.headers["Authorization"] == "Bearer access-token"
                return reply(200, self.user_info)
            case "/token_endpoint":
                return self._redeem(request, origin)
        return reply(404, b"")

    def _redeem(self, request, origin):
        form = dict(parse_qsl(request.content.decode()))
        basic = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if self.secret not in (basic.decode().partition(":")[2], form.get("client_secret")):
            return reply(401, {"error": "invalid_client"})
        asked = self._codes.pop(form["code"], {})
        if asked.get("code_challenge") != create_s256_code_challenge(form["code_verifier"]):
            return reply(400, {"error": "invalid_grant"})
        now = int(time.time())
        usual = {"iss": origin, "sub": "ada-1", "aud": CLIENT_ID, "iat": now, "exp": now + 300}
        token = self.sign(_changed(usual | {"nonce": asked["nonce"]}, self.claims))
        return reply(200, {"access_token": "access-token", "id_token": token})


def _changed(usual, changes):
    return {name: value for name, value in (usual | changes).items() if value is not None}


@pytest.fixture
def issuer(database, monkeypatch):
    """The provider is set up to use it. It answers for every host."""
    issuer = Issuer()
    http = httpx.Client(transport=httpx.MockTransport(issuer.answer))
    monkeypatch.setattr("ppsr_party.calls._http", lambda may_use_proxy: http)
    issuer.set_up()
    return issuer


@pytest.fixture
def set_sign_in(database, monkeypatch):
    """Runs the command, and returns what it printed."""

    def run(*arguments, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{typed}\n"))
        return call_command("set_sign_in", *arguments, stdout=io.StringIO())

    return run
