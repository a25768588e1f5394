"""Calls to the provider. Each can be repeated without harm."""

import time
from functools import cache
from uuid import UUID

import httpx
import msgspec

from ppsr.exchange import messages
from ppsr.exchange.terms import ExchangeError
from recommender.models import Provider

# The provider holds a request for up to ten seconds while its workers compute.
TIMEOUT = httpx.Timeout(30, connect=3)
LONGEST_REPLY_SECONDS = 300
# How often to ask about one step before giving the worker back to other jobs.
MOST_POLLS = 3


class Unavailable(Exception):
    """The provider did not answer, or asked for patience."""


class Refused(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(f"The provider refused: {detail}")
        self.code = code


class _Problem(msgspec.Struct):
    code: str
    detail: str


@cache
def _http() -> httpx.Client:
    # Uncompressed replies only, so that a limit on bytes received is a limit on memory.
    return httpx.Client(timeout=TIMEOUT, headers={"Accept-Encoding": "identity"})


class ProviderClient:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider

    def send_panel(self, epoch: UUID, panel: messages.Panel) -> None:
        self._put(f"epochs/{epoch}", panel, messages.Message.LIMIT)

    def open(self, reference: UUID, message: messages.Open, panel_size: int) -> messages.Weights:
        limit = messages.Weights.limit_for(panel_size)
        return messages.decode(
            messages.Weights, self._put(f"exchanges/{reference}", message, limit)
        )

    def rank(self, reference: UUID, slots: messages.Slots) -> messages.Ranking:
        reply = self._put(f"exchanges/{reference}/ranking", slots, messages.Ranking.LIMIT)
        return messages.decode(messages.Ranking, reply)

    def _put(self, path: str, message: messages.Message, limit: int) -> bytes:
        for _ in range(MOST_POLLS):
            status, body = self._request(path, message.encode(), limit)
            if status in (200, 204):
                return body
            if status != 202:
                raise _error(status, body)
        raise Unavailable("The provider's workers are busy or stopped.")

    def _request(self, path: str, content: bytes, limit: int) -> tuple[int, bytes]:
        headers = {
            "Authorization": f"Bearer {self.provider.credential}",
            "Content-Type": "application/json",
        }
        url = f"{self.provider.url}/exchange/v1/{path}"
        deadline = time.monotonic() + LONGEST_REPLY_SECONDS
        body = bytearray()
        try:
            with _http().stream("PUT", url, content=content, headers=headers) as response:
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > limit and not response.is_success:
                        break
                    if len(body) > limit:
                        raise ExchangeError(f"The provider's reply is over {limit:,} bytes.")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("The reply is too slow.")
                return response.status_code, bytes(body)
        except httpx.HTTPError as error:
            raise Unavailable(f"The provider cannot be reached ({type(error).__name__}).") from None


def _error(status: int, body: bytes) -> Exception:
    """Only the provider's own word is a refusal. Any other error may be a proxy's, and pass."""
    try:
        problem = msgspec.json.decode(body, type=_Problem)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Unavailable(f"The provider's address answered HTTP {status}.")
    if status >= 500:
        return Unavailable(f"The provider answered HTTP {status}.")
    return Refused(_printable(problem.code)[:50] or "refused", _printable(problem.detail)[:300])


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
