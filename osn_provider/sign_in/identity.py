"""What a sign-in ends in, whichever kind of server it was made at."""

from dataclasses import dataclass, field

# Where the network's server sends a member back to, after the provider's own address.
CALLBACK_PATH = "/connections/signed-in"


@dataclass(frozen=True)
class Identity:
    account_id: str
    # What the pages call them, such as @ada.
    name: str
    # With which Mastodon lets the provider read for them. Empty for any other server.
    token: str = field(default="", repr=False)


class SignInFailed(Exception):
    """The message is for the member. `error` is the code of RFC 6749 that their shop is given."""

    def __init__(self, error: str, message: str) -> None:
        super().__init__(message)
        self.error = error


def not_begun_here() -> SignInFailed:
    """For a reply that does not belong to the sign-in that this browser began."""
    return SignInFailed(
        "invalid_request", "This sign-in has expired, or was begun elsewhere. Please start again."
    )
