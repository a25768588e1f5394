"""Who has signed in at a Mastodon server."""

from typing import Annotated

import msgspec

from osn_provider.sign_in import oauth
from osn_provider.sign_in.identity import Identity, SignInFailed
from osn_provider.sign_in.models import SignInServer
from osn_provider.sign_in.oauth import Metadata, Tokens


class _Account(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9A-Za-z]{1,64}\Z")]
    username: Annotated[str, msgspec.Meta(pattern=r"\A[\w.-]{1,99}\Z")]


def discover(server: SignInServer) -> Metadata:
    """Mastodon has published this since 4.3, which is also the first version to check PKCE."""
    return oauth.discover(f"{server.url}/", "oauth-authorization-server")


def identify(server: SignInServer, tokens: Tokens) -> Identity:
    """The account's id is the server's own, which stays when a member's name changes."""
    if tokens.scope is not None and not set(tokens.scope.split()) >= set(server.scope.split()):
        raise SignInFailed("access_denied", f"{server.name} allowed less than was asked for.")
    url = f"{server.url}/api/v1/accounts/verify_credentials"
    status, body = oauth.get(url, tokens.access_token)
    # The member is suspended or not yet confirmed, or has already taken the token back.
    if status in (401, 403, 422):
        raise SignInFailed("access_denied", f"{server.name} does not let this account sign in.")
    account = oauth.parse((status, body), _Account, url)
    return Identity(account.id, f"@{account.username}", tokens.access_token)
