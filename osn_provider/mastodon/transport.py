"""Sends Mastodon.py's requests as every other call is sent.

They then have the same limits on time and size, use the same proxies and certificates, and follow
no redirect.
"""

import io
from collections.abc import Mapping

import requests
from requests.adapters import BaseAdapter

from ppsr_party import calls

SECONDS = 5.0
LARGEST_REPLY = 8 * 2**20
_SENT_HEADERS = ("Authorization", "Content-Type", "User-Agent")


def send(method: str, url: str, content: bytes | None, headers: Mapping[str, str]) -> calls.Reply:
    """Raises calls.Unavailable."""
    return calls.fetch(
        "Mastodon server",
        method,
        url,
        content,
        headers,
        limit=LARGEST_REPLY,
        seconds=SECONDS,
        too_long=calls.Unavailable,
    )


class _Adapter(BaseAdapter):
    def send(
        self, request: requests.PreparedRequest, *_: object, **__: object
    ) -> requests.Response:
        headers = {
            name: str(text) for name, text in request.headers.items() if name in _SENT_HEADERS
        }
        form = request.body.encode() if isinstance(request.body, str) else None
        reply = send(str(request.method), str(request.url), form, headers)
        if 300 <= reply.status < 400:
            raise calls.Unavailable("The Mastodon server redirects to another address.")
        response = requests.Response()
        response.status_code, response.raw = reply.status, io.BytesIO(reply.body)
        response.headers.update(reply.headers)
        return response


def session() -> requests.Session:
    """For requests whose body is a form, or that have none."""
    made = requests.Session()
    made.trust_env = False
    for scheme in ("http://", "https://"):
        made.mount(scheme, _Adapter())
    return made
