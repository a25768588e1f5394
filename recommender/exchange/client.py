"""Calls to the provider. Each can be repeated without harm, and each goes in the audit log."""

from uuid import UUID

import msgspec

from ppsr.exchange import messages
from ppsr.exchange.messages import AnyMessage, Message
from ppsr.exchange.terms import ExchangeError
from ppsr_party.api import sealing
from ppsr_party.calls import Refused, Unavailable, call
from ppsr_party.privacy.audit_log import Conversation
from recommender.models import Provider

SECRET_LABEL = "provider credential"
LONGEST_REPLY_SECONDS = 300
# How often to ask about one step before giving the worker back to other jobs.
MOST_POLLS = 3


class Busy(Exception):
    """The provider is working, and asked for patience."""


class _Problem(msgspec.Struct):
    code: str
    detail: str


class ProviderClient:
    def __init__(self, provider: Provider, subject: int | None = None) -> None:
        """`subject` is the primary key of the user whom the calls are about."""
        self.provider = provider
        self._subject = subject
        self._secret = sealing.unseal(provider.sealed_secret, SECRET_LABEL).decode()

    def offer(self, epoch: UUID, offer: messages.Offer) -> messages.Acceptance:
        return self._ask(epoch, f"epochs/{epoch}", offer, messages.Acceptance)

    def send_members(self, epoch: UUID, chunk: int, members: messages.Members) -> None:
        self._put(epoch, f"epochs/{epoch}/chunks/{chunk}", members)

    def activate(self, epoch: UUID) -> None:
        self._put(epoch, f"epochs/{epoch}/activation", messages.Activation(version=1))

    def open(
        self, reference: UUID, message: messages.Open, reply: type[AnyMessage], ciphertexts: int
    ) -> AnyMessage:
        limit = messages.limit_for(ciphertexts)
        return self._ask(reference, f"exchanges/{reference}", message, reply, limit)

    def rank(self, reference: UUID, slots: messages.Slots) -> messages.Ranking:
        return self._ask(reference, f"exchanges/{reference}/ranking", slots, messages.Ranking)

    def notify(self, notices: messages.Notices) -> messages.Withdrawals:
        """Empty notices and replies say nothing, and would fill the log."""
        log = Conversation(self.provider.url)
        if notices.departed or notices.dropped:
            log.sent(notices)
        body = self._answer("notices", notices.encode(), messages.Withdrawals.LIMIT)
        reply = messages.decode(messages.Withdrawals, body)
        if reply.exchanges:
            log.received(reply)
        return reply

    def _log(self, reference: UUID) -> Conversation:
        return Conversation(self.provider.url, reference, self._subject)

    def _ask(
        self,
        reference: UUID,
        path: str,
        message: Message,
        kind: type[AnyMessage],
        limit: int = Message.LIMIT,
    ) -> AnyMessage:
        reply = messages.decode(kind, self._put(reference, path, message, limit))
        self._log(reference).received(reply)
        return reply

    def _put(
        self, reference: UUID, path: str, message: Message, limit: int = Message.LIMIT
    ) -> bytes:
        self._log(reference).sent(message)
        try:
            return self._answer(path, message.encode(), limit)
        except Refused as refusal:
            self._log(reference).note("was refused", code=refusal.code)
            raise

    def _answer(self, path: str, content: bytes, limit: int) -> bytes:
        for _ in range(MOST_POLLS):
            status, body = call(
                "provider",
                "PUT",
                f"{self.provider.url}/exchange/v1/{path}",
                content,
                token=self._secret,
                limit=limit,
                seconds=LONGEST_REPLY_SECONDS,
                too_long=ExchangeError,
            )
            if status in (200, 204):
                return body
            if status != 202:
                raise _error(status, body)
        raise Busy("The provider's workers are busy.")


def _error(status: int, body: bytes) -> Exception:
    """Only the provider's own word is a refusal. Any other error may be a proxy's, and pass."""
    try:
        problem = msgspec.json.decode(body, type=_Problem)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Unavailable(f"The provider's address answered HTTP {status}.")
    # A conflict is a race at the provider, such as with a link that was being withdrawn.
    if status >= 500 or problem.code == "conflict":
        return Unavailable(f"The provider is in trouble: {_printable(problem.detail)[:300]}")
    detail = f"The provider refused: {_printable(problem.detail)[:300]}"
    return Refused(_printable(problem.code)[:50] or "refused", detail)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
