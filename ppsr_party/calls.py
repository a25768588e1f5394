"""HTTP calls to another party, whose reply may be of any size and come at any speed."""

import ssl
import time
from collections.abc import Mapping
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import NamedTuple

import httpx
import msgspec

from ppsr_party.api.addresses import is_loopback

# The provider holds a request for up to ten seconds while its workers compute.
LONGEST_SILENCE = 30
TIMEOUT = httpx.Timeout(LONGEST_SILENCE, connect=3)


class Unavailable(Exception):
    """The other party did not answer, or cannot work. The same call may succeed later."""


class Refused(Exception):
    """The other party answered, and said no. `code` is for programs and `detail` for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


class _Error(msgspec.Struct):
    error: str


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def error(self) -> str | None:
        """The `error` of a JSON body, which is how OAuth and Mastodon refuse."""
        try:
            return msgspec.json.decode(self.body, type=_Error).error
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None


@cache
def _http(may_use_proxy: bool) -> httpx.Client:
    # Uncompressed replies only, so that a limit on bytes received is a limit on memory.
    headers = {"Accept-Encoding": "identity"}
    # Calls for different people share the client, so none may pass a cookie on to the next.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    verify = httpx.create_ssl_context()
    try:
        return httpx.Client(
            timeout=TIMEOUT,
            headers=headers,
            cookies=no_cookies,
            verify=verify,
            trust_env=may_use_proxy,
        )
    except (ValueError, httpx.InvalidURL):
        raise Unavailable(
            "A proxy in the environment must start with http://, https:// or socks5://."
        ) from None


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
    """Sends JSON with a bearer token. Returns the status and body of `fetch`."""
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    reply = fetch(
        party, method, url, content, headers, limit=limit, seconds=seconds, too_long=too_long
    )
    return reply.status, reply.body


def fetch(
    party: str,
    method: str,
    url: str,
    content: bytes | None,
    headers: Mapping[str, str],
    *,
    limit: int,
    seconds: float,
    too_long: type[Exception],
) -> Reply:
    """Makes one call. A redirect is not followed.

    Reading stops after `limit` bytes: a longer error page is cut short, and a longer success
    raises `too_long`. No whole reply within `seconds` raises Unavailable. `party` is what
    the errors call the other side.
    """
    deadline, body = time.monotonic() + seconds, bytearray()
    timeout = TIMEOUT if seconds >= LONGEST_SILENCE else httpx.Timeout(seconds)
    # Loopback may be plain HTTP, in which a proxy would read the token.
    http = _http(not is_loopback(httpx.URL(url).host))
    try:
        with http.stream(
            method, url, content=content, headers=headers, timeout=timeout
        ) as response:
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > limit:
                    break
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("The reply is too slow.")
    except httpx.HTTPError as error:
        raise Unavailable(f"The {party} cannot be reached ({_cause(error)}).") from None
    if response.is_success and len(body) > limit:
        raise too_long(f"The {party}'s reply is over {limit:,} bytes.")
    return Reply(response.status_code, response.headers, bytes(body))


def _cause(error: BaseException) -> str:
    """In the words of this machine's own libraries, and never in those of the other party."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    match cause:
        case ssl.SSLCertVerificationError():
            advice = ". To trust a private authority, set SSL_CERT_FILE"
            reason = cause.verify_message.rstrip(".")
            is_unknown = "issuer" in reason or "self-signed" in reason
            return f"its certificate is refused: {reason}{advice if is_unknown else ''}"
        case ssl.SSLError(reason=str() as reason):
            return f"TLS failed: {reason}"
        case OSError(strerror=str() as reason):
            return f"{type(error).__name__}: {reason}"
    return type(error).__name__
