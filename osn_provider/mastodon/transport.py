"""Sends Mastodon.py's requests as every other call is sent.

They then have the same limits on time and size, use the same proxies and certificates, and follow
no redirect.
"""

import io
from collections.abc import Mapping

import msgspec
import requests
from requests.adapters import BaseAdapter

from osn_provider.mastodon.failures import NOT_MASTODON, Failure, Refused
from ppsr_party import calls

SECONDS = 5.0
LARGEST_REPLY = 8 * 2**20
_SENT_HEADERS = ("Authorization", "Content-Type", "User-Agent")


def send(method: str, url: str, content: bytes | None, headers: Mapping[str, str]) -> calls.Reply:
    """Raises Failure, unless the call succeeds or meets a rate limit."""
    try:
        reply = calls.fetch(
            "Mastodon server",
            method,
            url,
            content,
            headers,
            limit=LARGEST_REPLY,
            seconds=SECONDS,
            too_long=Failure,
        )
    except calls.Unavailable as error:
        raise Failure(str(error)) from None
    if 200 <= reply.status < 300 or reply.status == 429:
        return reply
    if 400 <= reply.status < 500 and reply.error is not None:
        raise Refused(reply.status)
    raise Failure(f"The Mastodon server, or a proxy, answers with status {reply.status}.")


def _trimmed(body: bytes, shape: type) -> bytes:
    try:
        return msgspec.json.encode(msgspec.json.decode(body, type=shape))
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise Failure(NOT_MASTODON) from None


class _Adapter(BaseAdapter):
    def __init__(self, shape: type) -> None:
        super().__init__()
        self._shape = shape

    def send(
        self, request: requests.PreparedRequest, *_: object, **__: object
    ) -> requests.Response:
        headers = {
            name: str(text) for name, text in request.headers.items() if name in _SENT_HEADERS
        }
        form = request.body.encode() if isinstance(request.body, str) else None
        reply = send(str(request.method), str(request.url), form, headers)
        body = b"{}" if reply.status == 429 else _trimmed(reply.body, self._shape)
        response = requests.Response()
        response.status_code, response.raw = reply.status, io.BytesIO(body)
        response.headers.update(reply.headers)
        return response


def session(shape: type = object) -> requests.Session:
    """For requests whose body is a form, or that have none.

    A reply must have that shape, and is cut down to its fields. Mastodon.py alone would take some
    other JSON for an empty list, and is slow to convert fields that nobody needs.
    """
    made = requests.Session()
    made.trust_env = False
    for scheme in ("http://", "https://"):
        made.mount(scheme, _Adapter(shape))
    return made
