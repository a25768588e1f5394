"""The part of OAuth 2 that both kinds of server share: their metadata, and redeeming a code."""

import secrets
from collections.abc import Mapping
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

import msgspec
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_token_request
from django.core.exceptions import ValidationError

from osn_provider.sign_in.models import SignInServer
from ppsr_party import calls
from ppsr_party.api.addresses import is_loopback, secure_url
from ppsr_party.records.faults import shown

# For each call. A member is waiting, and so is one of the web server's threads.
SECONDS = 5.0
LARGEST_REPLY = 2**20

Shape = TypeVar("Shape")


class ServerFault(Exception):
    """The operator's to mend. The message is for them, and holds nothing of a member."""


class ServerDown(ServerFault):
    """It may pass by itself."""


class ClientRefused(ServerFault):
    """The server does not know this provider."""


class Metadata(msgspec.Struct):
    """What a server says of itself, by RFC 8414 or OpenID Connect Discovery."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str = ""
    userinfo_endpoint: str = ""
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)
    authorization_response_iss_parameter_supported: bool = False


class Tokens(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    id_token: str = ""
    scope: str | None = None


def discover(issuer: str, document: str) -> Metadata:
    """Reads the issuer's well-known document, and checks whom it describes and where it leads."""
    url = f"{issuer.removesuffix('/')}/.well-known/{document}"
    metadata = parse(get(url), Metadata, url)
    if metadata.issuer != issuer:
        raise ServerFault(
            f"The server calls itself {metadata.issuer[:200]!r}, which is not exactly {issuer!r}."
        )
    optional = filter(None, [metadata.jwks_uri, metadata.userinfo_endpoint])
    for endpoint in [metadata.authorization_endpoint, metadata.token_endpoint, *optional]:
        if not _is_safe(endpoint, issuer):
            raise ServerFault(
                f"The server names the endpoint {shown(endpoint)}. Each must use https, and only "
                "a server on loopback may name one there."
            )
    return metadata


def _is_safe(endpoint: str, issuer: str) -> bool:
    try:
        secure_url(endpoint)
    except ValidationError:
        return False
    is_local, issuer_is_local = (
        is_loopback(urlsplit(url).hostname or "") for url in (endpoint, issuer)
    )
    return issuer_is_local or not is_local


def redeem(server: SignInServer, metadata: Metadata, code: str, verifier: str) -> Tokens | None:
    """None if the server refuses the code."""
    form = prepare_token_request(
        "authorization_code", redirect_uri=server.redirect_uri, code=code, code_verifier=verifier
    )
    takes_basic = "client_secret_basic" in metadata.token_endpoint_auth_methods_supported
    method = "client_secret_basic" if takes_basic else "client_secret_post"
    url, headers, form = ClientAuth(server.client_id, server.secret, method).prepare(
        "POST", metadata.token_endpoint, {"Content-Type": "application/x-www-form-urlencoded"}, form
    )
    reply = _send("POST", url, form.encode(), headers)
    error = reply.error
    if error in ("invalid_client", "unauthorized_client"):
        raise ClientRefused("The server refuses the client id or its secret.")
    if error == "unsupported_grant_type":
        raise ClientRefused("The server does not let this client use the authorisation code flow.")
    # Without an error of OAuth, the refusal may be a firewall's.
    if error and reply.status in (400, 403):
        return None
    return parse(reply, Tokens, url)


def check_client(server: SignInServer, metadata: Metadata) -> None:
    """Redeems a made-up code. A server that knows the client refuses only the code."""
    redeem(server, metadata, secrets.token_urlsafe(32), secrets.token_urlsafe(32))


def get(url: str, token: str = "") -> calls.Reply:
    """With the token as a bearer token, if there is one."""
    return _send("GET", url, None, {"Authorization": f"Bearer {token}"} if token else {})


def parse(reply: calls.Reply, shape: type[Shape], url: str) -> Shape:
    """The JSON of a reply that must have succeeded."""
    status, _, body = reply
    if status != 200:
        fault = ServerDown if status == 429 or status >= 500 else ServerFault
        raise fault(f"{url} answers with status {status}.")
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ServerFault(f"The reply of {url} cannot be used: {error}.") from None


def _send(method: str, url: str, content: bytes | None, headers: Mapping[str, str]) -> calls.Reply:
    try:
        return calls.fetch(
            "sign-in server",
            method,
            url,
            content,
            {"Accept": "application/json", **headers},
            limit=LARGEST_REPLY,
            seconds=SECONDS,
            too_long=ServerFault,
        )
    except calls.Unavailable as error:
        raise ServerDown(str(error)) from None
