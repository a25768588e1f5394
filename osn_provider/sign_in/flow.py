"""A member's sign-in: OAuth 2's authorisation code with PKCE, by RFC 9700."""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from django.db.models.functions import Now
from django.utils.crypto import constant_time_compare

from osn_provider.mastodon.client import SCOPES
from osn_provider.sign_in import mastodon, oauth, openid, servers
from osn_provider.sign_in.identity import Identity, SignInFailed, not_begun_here
from osn_provider.sign_in.models import SignInServer
from osn_provider.sign_in.oauth import Metadata, ServerDown, ServerFault, Tokens

# The characters that RFC 6749 allows in a code.
_CODE = re.compile(r"[ -~]{1,4096}")


def begin() -> tuple[str, dict[str, str]]:
    """Where to send the browser, and what only that browser may bring back to `complete`.

    The server is asked first, so that nobody is sent to one that is down.
    """
    server = _server()
    with _reporting_faults(server):
        metadata = discover(server)
    kept = {name: secrets.token_urlsafe(32) for name in ("state", "nonce", "verifier")}
    url = prepare_grant_uri(
        metadata.authorization_endpoint,
        server.client_id,
        "code",
        server.redirect_uri,
        scopes(server),
        kept["state"],
        nonce=kept["nonce"] if server.kind == SignInServer.Kind.OPENID else None,
        code_challenge=create_s256_code_challenge(kept["verifier"]),
        code_challenge_method="S256",
    )
    return url, kept | {"server": str(server.pk)}


def complete(kept: Mapping[str, str], query: Mapping[str, str]) -> Identity:
    """Who has signed in, given the query with which the server sent the browser back."""
    server = _server()
    # Each setup makes a new row, so a code never goes to another server than issued it.
    if kept.get("server") != str(server.pk):
        raise not_begun_here()
    if not constant_time_compare(query.get("state", ""), kept["state"]):
        raise not_begun_here()
    with _reporting_faults(server):
        metadata = discover(server)
        tokens = _redeem(server, metadata, _code(server, metadata, query), kept["verifier"])
        if server.kind == SignInServer.Kind.OPENID:
            identity = openid.identify(server, metadata, tokens, kept["nonce"])
        else:
            identity = mastodon.identify(server, tokens)
    unchanged = SignInServer.objects.filter(pk=server.pk, is_on=True)
    if not unchanged.update(last_error="", failed_at=None):
        raise not_begun_here()
    return identity


def discover(server: SignInServer) -> Metadata:
    """Raises ServerFault unless the server is there, and is the one that the operator named."""
    if server.kind == SignInServer.Kind.OPENID:
        return openid.discover(server)
    return mastodon.discover(server)


def scopes(server: SignInServer) -> list[str]:
    """What each member is asked to allow."""
    if server.kind == SignInServer.Kind.OPENID:
        return openid.scopes(server)
    return list(SCOPES)


def _server() -> SignInServer:
    server = servers.current()
    if server is None or not server.is_on:
        raise SignInFailed("temporarily_unavailable", "Signing in is turned off here.")
    return server


def _code(server: SignInServer, metadata: Metadata, query: Mapping[str, str]) -> str:
    """Anyone can write this query, so nothing in it is shown or counts as the server's fault."""
    # RFC 9207
    names_issuer = "iss" in query or metadata.authorization_response_iss_parameter_supported
    if names_issuer and query.get("iss") != metadata.issuer:
        raise not_begun_here()
    match query.get("error"):
        case None if _CODE.fullmatch(query.get("code", "")):
            return query["code"]
        case None:
            raise not_begun_here()
        case "access_denied":
            raise SignInFailed("access_denied", f"You did not sign in at {server.name}.")
        case "temporarily_unavailable" | "server_error":
            raise _outage(server)
    raise _breakdown(server)


def _redeem(server: SignInServer, metadata: Metadata, code: str, verifier: str) -> Tokens:
    try:
        tokens = oauth.redeem(server, metadata, code, verifier)
    except oauth.ClientRefused:
        raise
    except ServerFault:
        # A visitor chose the code. The fault is the server's only if it fails without that too.
        oauth.check_client(server, metadata)
        raise _outage(server) from None
    if tokens is None:
        raise not_begun_here()
    return tokens


@contextmanager
def _reporting_faults(server: SignInServer) -> Iterator[None]:
    """The operator is told the cause, and the member only that signing in failed."""
    try:
        yield
    except ServerFault as fault:
        SignInServer.objects.filter(pk=server.pk).update(last_error=str(fault), failed_at=Now())
        raise (_outage(server) if isinstance(fault, ServerDown) else _breakdown(server)) from None


def _outage(server: SignInServer) -> SignInFailed:
    message = f"{server.name} is not answering. Please try again later."
    return SignInFailed("temporarily_unavailable", message)


def _breakdown(server: SignInServer) -> SignInFailed:
    return SignInFailed("server_error", f"Signing in at {server.name} is not working.")
