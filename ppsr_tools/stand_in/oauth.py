"""Registering an app, signing in, and issuing and revoking tokens."""

import base64
import hashlib
import secrets
from html import escape
from urllib.parse import urlencode

from ppsr_tools.stand_in import entities
from ppsr_tools.stand_in.messages import Refusal, Reply, Request, as_html, as_json
from ppsr_tools.stand_in.world import App, Code, Token, World

CODE_SECONDS = 600
_SCOPES = ["read", "profile", "read:accounts", "read:favourites", "read:follows", "read:statuses"]
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in to the Mastodon stand-in</title>
<link rel="icon" href="data:,">
<style>
  body {{ font: 1rem/1.5 system-ui; max-width: 28rem; margin: 2rem auto; padding: 0 1rem }}
  select, button {{ font: inherit; min-height: 2.75rem; padding: 0 1rem; margin: .25rem 0 }}
  select {{ display: block; width: 100%; margin-bottom: 1rem }}
</style>
<main>
<h1>Mastodon stand-in</h1>
<p>This is not a real Mastodon server. Its accounts are made up, and need no password.</p>
<p><strong>{app}</strong> asks for: {scopes}.</p>
<form method="post">
<label for="account">Sign in as</label>
<select id="account" name="account">{options}</select>
<button name="answer" value="authorize">Authorize</button>
<button name="answer" value="deny">Deny</button>
</form>
</main>
</html>
"""


def metadata(world: World, request: Request) -> Reply:
    return as_json(
        {
            "issuer": f"{request.origin}/",
            "service_documentation": "https://docs.joinmastodon.org/",
            "authorization_endpoint": f"{request.origin}/oauth/authorize",
            "token_endpoint": f"{request.origin}/oauth/token",
            "revocation_endpoint": f"{request.origin}/oauth/revoke",
            "userinfo_endpoint": f"{request.origin}/oauth/userinfo",
            "app_registration_endpoint": f"{request.origin}/api/v1/apps",
            "scopes_supported": _SCOPES,
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "code_challenge_methods_supported": ["S256"],
            "grant_types_supported": ["authorization_code", "client_credentials"],
            "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post"],
        }
    )


def register(world: World, request: Request) -> Reply:
    given = request.parameters
    if not given.get("client_name") or not given.get("redirect_uris"):
        raise Refusal(422, "Validation failed: an app needs a name and a redirect URI")
    scopes = given.get("scopes", "read").split()
    app = world.add_app(given["client_name"], given["redirect_uris"].split(), scopes)
    credentials = {"client_id": app.client_id, "client_secret": app.client_secret}
    return as_json(entities.app(app) | credentials | {"client_secret_expires_at": 0})


def ask(world: World, request: Request) -> Reply:
    """The page on which a visitor picks an account, or denies. It posts to its own address."""
    app = _asking_app(world, request)
    options = "".join(
        f'<option value="{escape(each.id)}">@{escape(each.username)}</option>'
        for each in world.accounts.values()
        if each.can_sign_in
    )
    scopes = escape(", ".join(sorted(_scopes(app, request))))
    return as_html(_PAGE.format(app=escape(app.name), scopes=scopes, options=options))


def answer(world: World, request: Request) -> Reply:
    app, given = _asking_app(world, request), request.parameters
    account = world.accounts.get(given.get("account", ""))
    if given.get("answer") == "deny" or account is None:
        outcome = {"error": "access_denied", "error_description": "The request was denied."}
    else:
        outcome = {"code": secrets.token_urlsafe()}
        world.codes[outcome["code"]] = Code(
            Token(app, account, _scopes(app, request)),
            given["redirect_uri"],
            given.get("code_challenge", ""),
            request.at + CODE_SECONDS,
        )
    if "state" in given:
        outcome["state"] = given["state"]
    return Reply(302, headers={"Location": f"{given['redirect_uri']}?{urlencode(outcome)}"})


def issue(world: World, request: Request) -> Reply:
    app = _client(world, request)
    if app is None:
        raise Refusal(401, "invalid_client", "Client authentication failed.")
    match request.parameters.get("grant_type"):
        case "authorization_code":
            token = _redeem(world, app, request)
        case "client_credentials":
            token = Token(app, None, _scopes(app, request))
        case _:
            raise Refusal(400, "unsupported_grant_type", "That grant type is not supported.")
    return as_json(
        {
            "access_token": world.issue(app, token.account, token.scopes),
            "token_type": "Bearer",
            "scope": " ".join(sorted(token.scopes)),
            "created_at": int(request.at),
        }
    )


def revoke(world: World, request: Request) -> Reply:
    app, text = _client(world, request), request.parameters.get("token", "")
    if app is None or (text in world.tokens and world.tokens[text].app is not app):
        raise Refusal(403, "unauthorized_client", "You are not authorized to revoke this token")
    world.tokens.pop(text, None)
    return as_json({})


def _asking_app(world: World, request: Request) -> App:
    given = request.parameters
    app = world.apps.get(given.get("client_id", ""))
    if app is None:
        raise Refusal(401, "invalid_client", "The client is unknown.")
    if given.get("redirect_uri") not in app.redirect_uris:
        raise Refusal(400, "invalid_redirect_uri", "The redirect URI is not registered.")
    if given.get("response_type") != "code":
        raise Refusal(400, "unsupported_response_type", "Only code is supported.")
    if "code_challenge" in given and given.get("code_challenge_method") != "S256":
        raise Refusal(400, "invalid_code_challenge_method", "Only S256 is supported.")
    return app


def _scopes(app: App, request: Request) -> frozenset[str]:
    scopes = frozenset(request.parameters.get("scope", "read").split())
    if not scopes <= app.scopes:
        raise Refusal(400, "invalid_scope", "The app did not register that scope.")
    return scopes


def _client(world: World, request: Request) -> App | None:
    """The app whose id and secret are in the Authorization header, or else in the body."""
    client_id = request.parameters.get("client_id", "")
    secret = request.parameters.get("client_secret")
    if request.authorization.startswith("Basic "):
        client_id, _, secret = base64.b64decode(request.authorization[6:]).decode().partition(":")
    app = world.apps.get(client_id)
    return app if app and app.client_secret == secret else None


def _redeem(world: World, app: App, request: Request) -> Token:
    given = request.parameters
    code = world.codes.pop(given.get("code", ""), None)
    digest = hashlib.sha256(given.get("code_verifier", "").encode()).digest()
    if (
        code is None
        or code.token.app is not app
        or code.expires_at < request.at
        or code.redirect_uri != given.get("redirect_uri")
        or code.challenge not in ("", base64.urlsafe_b64encode(digest).decode().rstrip("="))
    ):
        raise Refusal(400, "invalid_grant", "The code is invalid, expired or used.")
    return code.token
