"""What the provider asks Mastodon about a member, and the little that it keeps of each reply."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import msgspec
from mastodon import Mastodon
from mastodon.return_types import Status

from osn_provider.mastodon import client, text
from osn_provider.mastodon.failures import Refused
from osn_provider.mastodon.tokens import Token

# Mastodon's largest pages. Only the newest page of posts, and of favourites, is read.
FOLLOWS_PER_PAGE, POSTS_PER_PAGE = 80, 40

_Id = Annotated[str, msgspec.Meta(pattern=r"\A[0-9A-Za-z_-]{1,64}\Z")]


class _Followee(msgspec.Struct):
    id: _Id


class _Profile(msgspec.Struct):
    following_count: Annotated[int, msgspec.Meta(gt=-(2**31), lt=2**31)]
    suspended: bool | None = None


class _Seen(msgspec.Struct):
    """A post that may be anybody's."""

    id: _Id
    visibility: str


class _Own(_Seen):
    content: str | None = None
    spoiler_text: str | None = None
    reblog: _Seen | None = None


@dataclass(frozen=True)
class Timeline:
    # By the post's id.
    texts: dict[str, str]
    boosted: list[str]


def timeline(token: Token) -> Timeline | None:
    """Their newest posts and boosts, or None if the server shows none to visitors.

    It asks as a visitor. With the member's token, Mastodon would send their private posts too.
    """
    try:
        page = client.ask(
            token.url,
            None,
            list[_Own],
            lambda api: api.account_statuses(token.account_id, limit=POSTS_PER_PAGE),
        )
    except Refused as refusal:
        if refusal.status == 401:
            return None
        raise
    public = _public(page)
    texts = {
        str(each.id): text.words_of(each.spoiler_text or "", each.content or "")
        for each in public
        if each.reblog is None
    }
    boosted = _public(each.reblog for each in public if each.reblog is not None)
    return Timeline(texts, [str(each.id) for each in boosted])


def favourites(token: Token) -> list[str]:
    """The ids of the public and unlisted posts among their newest favourites."""
    page = client.ask(
        token.url, token.text, list[_Seen], lambda api: api.favourites(limit=POSTS_PER_PAGE)
    )
    return [str(each.id) for each in _public(page)]


def _public(posts: Iterable[Status]) -> list[Status]:
    return [each for each in posts if each.visibility in ("public", "unlisted")]


def follows(token: Token, page_name: str) -> tuple[list[str], str]:
    """A page of the ids that they follow, newest first, and the next page's name if there is one.

    The name is only the `max_id` of the server's link, so no link can lead to another host.
    """

    def read(api: Mastodon) -> tuple[list[str], str]:
        page = api.account_following(
            token.account_id, max_id=page_name or None, limit=FOLLOWS_PER_PAGE
        )
        onward = api.get_pagination_info(page, "next")
        return [str(each.id) for each in page], str(onward["max_id"]) if onward else ""

    return client.ask(token.url, token.text, list[_Followee], read)


def follow_count(token: Token) -> int:
    """How many accounts they follow, by the server's own count."""
    own = client.ask(token.url, token.text, _Profile, lambda api: api.account_verify_credentials())
    return int(own.following_count)


def is_suspended(token: Token) -> bool:
    """By their public profile."""
    profile = client.ask(token.url, None, _Profile, lambda api: api.account(token.account_id))
    return bool(profile.suspended)
