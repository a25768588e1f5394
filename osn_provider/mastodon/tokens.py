"""A member's token as it is stored."""

import msgspec

from osn_provider.sign_in import servers
from ppsr_party.api import sealing

_LABEL = "token of a Mastodon member"


class Token(msgspec.Struct, frozen=True):
    """It is sealed with the server and the app that it was issued by and to.

    So it is never sent to another server, and can be revoked after the operator has set up another.
    """

    account_id: str
    text: str
    url: str
    client_id: str
    client_secret: str

    def __repr__(self) -> str:
        return "Token(...)"


def seal(account_id: str, text: str) -> bytes | None:
    """For a token that the present sign-in server has issued. None if there is no such server."""
    server = servers.current()
    if server is None or server.kind != server.Kind.MASTODON:
        return None
    token = Token(account_id, text, server.url, server.client_id, server.secret)
    return sealing.seal(msgspec.json.encode(token), _LABEL)


def unseal(sealed: bytes | memoryview) -> Token:
    return msgspec.json.decode(sealing.unseal(sealed, _LABEL), type=Token)
