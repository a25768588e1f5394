"""How the provider calls Mastodon, and how a call can fail."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from ppsr_party import calls

if TYPE_CHECKING:
    from mastodon import Mastodon

# Without read:statuses, the token cannot list a member's private or direct posts.
SCOPES = ("read:accounts", "read:favourites")
# Mastodon's usual window for counting calls, and its longest.
_WINDOW_SECONDS, _LONGEST_WINDOW_SECONDS = 300, 900
RATE_LIMITED = "The Mastodon server's rate limit was reached."
NOT_MASTODON = "The reply is not that of a Mastodon server."

Result = TypeVar("Result")


class Failure(Exception):
    """The message is for the operator. It quotes nothing that the server sent."""


class Refused(Failure):
    """The server said no, with an error in Mastodon's own form."""

    def __init__(self, status: int) -> None:
        super().__init__(f"The Mastodon server refuses with status {status}.")
        self.status = status


class RateLimited(Failure):
    def __init__(self, wait: timedelta) -> None:
        super().__init__(RATE_LIMITED)
        self.wait = wait


def connect(url: str, token: str | None) -> "Mastodon":
    """A client that never sleeps or asks for the server's version. With no token, a visitor."""
    # Imported here, since the web server has no use for them.
    from mastodon import Mastodon

    from osn_provider.mastodon import transport

    client = Mastodon(
        api_base_url=url,
        ratelimit_method="throw",
        version_check_mode="none",
        session=transport.session(),
        user_agent="PPSR",
    )
    # The constructor would take a token that names a file for that file.
    client.access_token = token
    return client


def ask(url: str, token: str | None, question: Callable[["Mastodon"], Result]) -> Result:
    """Makes a call through Mastodon.py, or raises Failure."""
    from mastodon import MastodonError, MastodonRatelimitError

    client = connect(url, token)
    try:
        return question(client)
    except MastodonRatelimitError:
        reset = client.ratelimit_reset
        seconds = reset - time.time() if reset else _WINDOW_SECONDS
        raise RateLimited(timedelta(seconds=min(seconds, _LONGEST_WINDOW_SECONDS))) from None
    except MastodonError as error:
        raise _failure(error) from None


def _failure(error: Exception) -> Failure:
    if isinstance(error.__context__, calls.Unavailable):
        return Failure(str(error.__context__))
    match error.args:
        case (_, int() as status, _, str()) if status < 500:
            return Refused(status)
        case (_, int() as status, *_):
            return Failure(f"The Mastodon server, or a proxy, answers with status {status}.")
    return Failure(NOT_MASTODON)
