"""What the provider asks Mastodon about a member, and the little that it keeps of each reply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import msgspec
from mastodon import Mastodon

from osn_provider.mastodon import client, text
from osn_provider.mastodon.failures import NOT_MASTODON, Failure, Refused
from osn_provider.mastodon.tokens import Token

# Mastodon's largest pages. Only the newest page of posts, and of favourites, is read.
FOLLOWS_PER_PAGE, POSTS_PER_PAGE = 80, 40

Id = Annotated[str, msgspec.Meta(pattern=r"\A[0-9A-Za-z]{1,64}\Z")]
Shape = TypeVar("Shape")


class _Entity(msgspec.Struct):
    id: Id

    def __post_init__(self) -> None:
        # Mastodon.py's own kind of id does not compare as text does.
        self.id = str(self.id)


class _Account(_Entity):
    following_count: int | None = None
    suspended: bool | None = None


class _Status(_Entity):
    visibility: str
    content: str | None = None
    spoiler_text: str | None = None
    reblog: "_Status | None" = None

    @property
    def is_public(self) -> bool:
        return self.visibility in ("public", "unlisted")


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
            lambda api: api.account_statuses(token.account_id, limit=POSTS_PER_PAGE),
        )
    except Refused as refusal:
        if refusal.status == 401:
            return None
        raise
    public = [each for each in _checked(page, list[_Status]) if each.is_public]
    return Timeline(
        {
            each.id: text.words_of(each.spoiler_text or "", each.content or "")
            for each in public
            if each.reblog is None
        },
        [each.reblog.id for each in public if each.reblog and each.reblog.is_public],
    )


def favourites(token: Token) -> list[str]:
    """The ids of the public and unlisted posts among their newest favourites."""
    page = _ask(token, lambda api: api.favourites(limit=POSTS_PER_PAGE))
    return [each.id for each in _checked(page, list[_Status]) if each.is_public]


def follows(token: Token, page_name: str) -> tuple[list[str], str]:
    """A page of the ids that they follow, newest first, and the next page's name if there is one.

    The name is only the `max_id` of the server's link, so no link can lead to another host.
    """

    def ask(api: Mastodon) -> tuple[object, str]:
        page = api.account_following(
            token.account_id, max_id=page_name or None, limit=FOLLOWS_PER_PAGE
        )
        onward = api.get_pagination_info(page, "next")
        return page, str(onward["max_id"]) if onward else ""

    page, next_page = _ask(token, ask)
    return [each.id for each in _checked(page, list[_Account])], next_page


def follow_count(token: Token) -> int:
    own = _ask(token, lambda api: api.account_verify_credentials())
    return _checked(own, _Account).following_count or 0


def is_suspended(token: Token) -> bool:
    """By their public profile."""
    profile = client.ask(token.url, None, lambda api: api.account(token.account_id))
    return bool(_checked(profile, _Account).suspended)


def _ask(token: Token, question: Callable[[Mastodon], Shape]) -> Shape:
    return client.ask(token.url, token.text, question)


def _checked(reply: object, shape: type[Shape]) -> Shape:
    """Mastodon.py accepts any JSON. Something else must not pass for an empty list."""
    try:
        return msgspec.convert(reply, shape)
    except msgspec.ValidationError:
        raise Failure(NOT_MASTODON) from None
