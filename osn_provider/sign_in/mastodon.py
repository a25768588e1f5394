"""Who has signed in at a Mastodon server."""

from typing import Annotated

import msgspec

from osn_provider.mastodon import client
from osn_provider.sign_in import oauth
from osn_provider.sign_in.identity import Identity, SignInFailed
from osn_provider.sign_in.models import SignInServer
from osn_provider.sign_in.oauth import Metadata, ServerDown, ServerFault, Tokens

LONGEST_APP_NAME = 60


class _Account(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9A-Za-z]{1,64}\Z")]
    username: Annotated[str, msgspec.Meta(pattern=r"\A[\w.-]{1,99}\Z")]


def discover(server: SignInServer) -> Metadata:
    """Mastodon has published this since 4.3, which is also the first version to check PKCE."""
    try:
        return oauth.discover(f"{server.url}/", "oauth-authorization-server")
    except ServerDown:
        raise
    except ServerFault as fault:
        raise ServerFault(f"{fault} This must be the address of Mastodon 4.3 or later.") from None


def register(server: SignInServer) -> tuple[str, str]:
    """Returns a new app's client id and secret."""
    # Imported here, since only a setup needs them.
    from mastodon import Mastodon, MastodonError

    from osn_provider.mastodon import transport

    try:
        return Mastodon.create_app(
            f"{server.name} recommendations"[:LONGEST_APP_NAME],
            scopes=list(client.SCOPES),
            redirect_uris=server.redirect_uri,
            website=f"{server.own_url}/connections/",
            api_base_url=server.url,
            session=transport.session(),
        )
    except (MastodonError, KeyError, TypeError):
        raise ServerFault(
            "The server did not register an app. Try again later, or create one under "
            f"Preferences, Development, with the scopes {' '.join(client.SCOPES)} and the redirect "
            f"address {server.redirect_uri}, and give its client id and secret."
        ) from None


def identify(server: SignInServer, tokens: Tokens) -> Identity:
    """The account's id is the server's own, which stays when a member's name changes."""
    if tokens.scope is not None and not set(tokens.scope.split()) >= set(client.SCOPES):
        raise SignInFailed("access_denied", f"{server.name} allowed less than was asked for.")
    url = f"{server.url}/api/v1/accounts/verify_credentials"
    reply = oauth.get(url, tokens.access_token)
    # The member is suspended or not yet confirmed, or has already taken the token back.
    if reply.status in (401, 403, 422):
        raise SignInFailed("access_denied", f"{server.name} does not let this account sign in.")
    account = oauth.parse(reply, _Account, url)
    return Identity(account.id, f"@{account.username}", tokens.access_token)
