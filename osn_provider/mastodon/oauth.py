"""The two calls that the provider makes as the app that it registered at Mastodon."""

from urllib.parse import urlencode

import msgspec

from osn_provider.mastodon import client, transport
from osn_provider.mastodon.failures import NOT_MASTODON, RATE_LIMITED, Failure, Refused
from osn_provider.mastodon.tokens import Token


class _Issued(msgspec.Struct):
    access_token: str


def revoke(token: Token) -> None:
    """Mastodon.py's own would send the secret to whichever address the server names."""
    _post(token, "/oauth/revoke", token=token.text)


def own_token(token: Token) -> str:
    """A token of the app itself, which acts for no member."""
    body = _post(token, "/oauth/token", grant_type="client_credentials", scope=client.SCOPES[0])
    try:
        return msgspec.json.decode(body, type=_Issued).access_token
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise Failure(NOT_MASTODON) from None


def _post(issued: Token, path: str, **form: str) -> bytes:
    form |= {"client_id": issued.client_id, "client_secret": issued.client_secret}
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    try:
        reply = transport.send("POST", issued.url + path, urlencode(form).encode(), headers)
    except Refused as refusal:
        raise Failure(f"{refusal} Has the provider's app been deleted there?") from None
    if reply.status == 429:
        raise Failure(RATE_LIMITED)
    return reply.body
