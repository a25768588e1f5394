"""Tells a member who has left from a fault that makes the server refuse everybody."""

from osn_provider.mastodon import client, fetching, oauth, tokens
from osn_provider.mastodon.failures import Failure, Refused
from osn_provider.mastodon.models import Reading
from osn_provider.mastodon.tokens import Token

# The most calls that `has_left` makes.
CALLS = 4


def has_left(token: Token, refusal: Refused) -> bool:
    """Whether the member has revoked the token, or their account is deleted or suspended.

    Raises Failure if the server cannot say.
    """
    if refusal.status == 403:
        # Mastodon answers so for a frozen or moved account too, and those may come back.
        return fetching.is_suspended(token)
    if refusal.status != 401:
        return False
    # First, so that a fault which passes between the two checks is not taken for a revocation.
    if not _accepts_others(token):
        raise Failure("The Mastodon server accepts none of the provider's tokens.")
    return not _accepts(token.url, token.text)


def _accepts_others(token: Token) -> bool:
    """It does not if the app was deleted, or if a proxy drops the Authorization header."""
    if _accepts(token.url, oauth.own_token(token)):
        return True
    # A server that is only for its members refuses the app's own token.
    sound = Reading.objects.filter(failures=0, read_at__isnull=False)
    others = sound.exclude(account__external_id=token.account_id).order_by("-read_at")
    for reading in others[:1]:
        other = tokens.unseal(reading.sealed_token)
        return other.url == token.url and _accepts(other.url, other.text)
    return False


def _accepts(url: str, token: str) -> bool:
    """This route tells nothing of the token's member."""
    try:
        client.ask(url, token, dict, lambda api: api.app_verify_credentials())
    except Refused as refusal:
        if refusal.status == 401:
            return False
        raise
    return True
