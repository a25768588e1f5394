"""How the provider calls Mastodon."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from osn_provider.mastodon.failures import NOT_MASTODON, Failure, RateLimited

if TYPE_CHECKING:
    from mastodon import Mastodon

# Without read:statuses, the token cannot list a member's private or direct posts.
SCOPES = ("read:accounts", "read:favourites")
# Mastodon's usual window for counting calls, and its longest.
_WINDOW_SECONDS, _LONGEST_WINDOW_SECONDS = 300, 900

Result = TypeVar("Result")


def connect(url: str, token: str | None, shape: type = object) -> "Mastodon":
    """A client that never sleeps or asks for the server's version. With no token, a visitor."""
    # Imported here, since the web server has no use for them.
    from mastodon import Mastodon

    from osn_provider.mastodon import transport

    client = Mastodon(
        api_base_url=url,
        ratelimit_method="throw",
        version_check_mode="none",
        session=transport.session(shape),
        user_agent="PPSR",
    )
    # The constructor would take a token that names a file for that file.
    client.access_token = token
    return client


def ask(
    url: str, token: str | None, shape: type, question: Callable[["Mastodon"], Result]
) -> Result:
    """Makes a call through Mastodon.py whose reply has that shape, or raises Failure."""
    from mastodon import MastodonError, MastodonRatelimitError

    client = connect(url, token, shape)
    try:
        return question(client)
    except MastodonRatelimitError:
        reset = client.ratelimit_reset
        seconds = reset - time.time() if reset else _WINDOW_SECONDS
        raise RateLimited(timedelta(seconds=min(seconds, _LONGEST_WINDOW_SECONDS))) from None
    except MastodonError as error:
        # Mastodon.py wraps whatever the transport raises. Its own errors quote the reply.
        cause = error.__context__
        raise (cause if isinstance(cause, Failure) else Failure(NOT_MASTODON)) from None
