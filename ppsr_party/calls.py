"""HTTP calls to another party, whose reply may be of any size and come at any speed."""

import time
from functools import cache

import httpx

# The provider holds a request for up to ten seconds while its workers compute.
TIMEOUT = httpx.Timeout(30, connect=3)


class Unavailable(Exception):
    """The other party did not answer, or cannot work. The same call may succeed later."""


class Refused(Exception):
    """The other party answered, and said no. `code` is for programs and `detail` for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


@cache
def _http() -> httpx.Client:
    # Uncompressed replies only, so that a limit on bytes received is a limit on memory.
    return httpx.Client(timeout=TIMEOUT, headers={"Accept-Encoding": "identity"})


def call(
    party: str,
    method: str,
    url: str,
    content: bytes | None,
    *,
    token: str,
    limit: int,
    seconds: float,
    too_long: type[Exception],
) -> tuple[int, bytes]:
    """Sends JSON with a bearer token, and returns the reply's status and body.

    Reading stops after `limit` bytes: a longer error page is cut short, and a longer success
    raises `too_long`. No whole reply within `seconds` raises Unavailable. `party` is what the
    errors call the other side.
    """
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    deadline, body = time.monotonic() + seconds, bytearray()
    try:
        with _http().stream(method, url, content=content, headers=headers) as response:
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > limit:
                    break
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("The reply is too slow.")
    except httpx.HTTPError as error:
        raise Unavailable(f"The {party} cannot be reached ({type(error).__name__}).") from None
    if response.is_success and len(body) > limit:
        raise too_long(f"The {party}'s reply is over {limit:,} bytes.")
    return response.status_code, bytes(body)
