"""The words that a member agrees to."""

import hashlib

from osn_provider.connections.models import ConsentPage, Wording
from osn_provider.sign_in.models import SignInServer
from ppsr.exchange.terms import Method

_HEADING = "Connect your {network} account to {shop}?"
_PURPOSE = (
    "{shop} will suggest things that its other customers have liked, if they are like you on "
    "{network}."
)
_USED = {
    SignInServer.Kind.OPENID: (
        "To find those people, {network} uses whom you follow, what you post and what you react to."
    ),
    SignInServer.Kind.MASTODON: (
        "To find those people, {network} looks each day at whom you follow, your public and "
        "unlisted posts, and your favourites and boosts. It uses no private or direct post."
    ),
}
_SHOP_LEARNS = (
    "{shop} is not told who you are on {network}, or what you do there. It learns roughly what "
    "people like you enjoy, and could guess from that who some of them are."
)
_NETWORK_LEARNS = (
    "{network} learns that you use {shop}, and when {shop} asks about you. It is not told your "
    "name there, or what you buy or like."
)
_HELPS_OTHERS = {
    Method.STORED_ROWS: (
        "Your taste also helps other members. It is first mixed with those of at least 19 other "
        "people, though {network} could work out what such a group likes most."
    ),
    Method.DIRECT: (
        "Your taste also helps other members. If {network} broke its agreement with {shop}, it "
        "could work out some of what you like."
    ),
}
_ENDING = "This goes on until you disconnect, which you can do at any time, here or at {shop}."


def standard(method: Method, kind: str) -> str:
    """What is true of that method of exchange and that kind of server, with the names left open."""
    used = _USED[SignInServer.Kind(kind)]
    learned = _SHOP_LEARNS, _NETWORK_LEARNS, _HELPS_OTHERS[method]
    return "\n\n".join([_HEADING, _PURPOSE, used, *learned, _ENDING])


def present(page: ConsentPage, server: SignInServer) -> Wording:
    """The page as it reads now, with its heading as the first paragraph. It is not yet saved."""
    text = page.text or standard(page.partner.allowed_method, server.kind)
    text = text.replace("{network}", server.name).replace("{shop}", page.shop_name)
    return Wording(digest=hashlib.sha256(text.encode()).hexdigest(), text=text)


def saved(wording: Wording) -> Wording:
    """The stored row with these words."""
    return Wording.objects.get_or_create(digest=wording.digest, defaults={"text": wording.text})[0]
