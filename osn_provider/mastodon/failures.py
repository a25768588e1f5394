"""How a call to Mastodon can fail."""

from datetime import timedelta

RATE_LIMITED = "The Mastodon server's rate limit was reached."
NOT_MASTODON = "The reply is not that of a Mastodon server."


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
