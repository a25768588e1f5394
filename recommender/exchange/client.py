"""Calls to the provider. Each can be repeated without harm, and each goes in the audit log."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from ppsr.exchange import identity, messages
from ppsr.exchange.messages import AnyMessage, Message
from ppsr.exchange.terms import ExchangeError
from ppsr_party.api import sealing
from ppsr_party.calls import Refused, Unavailable, call
from ppsr_party.privacy.audit_log import Conversation
from ppsr_party.records import revisions
from recommender.exchange import epochs
from recommender.models import Epoch, Exchange, Member, Provider, User
from recommender.tables import PEOPLE
from workers.jobs import JobFailed, RetryLater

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


# How long social lists outlive a credential that the provider refuses.
KEPT_WHILE_REFUSED = timedelta(days=1)


@contextmanager
def calling(subject: int | None = None) -> Iterator[ProviderClient]:
    """Raises RetryLater if the provider is away, and Refused if it refuses or talks nonsense.

    The notices check the pinned fingerprint before any id is sent, and keep anyone who has left out
    of what follows.
    """
    if (provider := Provider.objects.first()) is None:
        raise JobFailed("No provider is paired.")
    client = ProviderClient(provider, subject)
    try:
        _swap_notices(client)
        yield client
        _record_error(provider, "")
    except Unavailable as reason:
        _record_error(provider, str(reason))
        raise RetryLater(reason) from None
    except Busy as reason:
        _record_error(provider, "")
        raise RetryLater(reason) from None
    except Refused:
        _record_error(provider, "")
        raise
    except ExchangeError as error:
        raise Refused("bad_reply", str(error)) from None


def poll_notices() -> None:
    """Erasures and withdrawals cross within a minute, also while no exchange runs."""
    epochs.note_unlinked()
    try:
        with calling():
            pass
    except Refused as refusal:
        Provider.objects.update(trouble=str(refusal))
        # No withdrawal can reach these lists any more.
        end = Now() + KEPT_WHILE_REFUSED
        Exchange.objects.filter(expires_at__gt=end).update(expires_at=end)
    except (JobFailed, RetryLater):
        pass


def _record_error(provider: Provider, trouble: str) -> None:
    if provider.trouble != trouble:
        provider.trouble = trouble
        Provider.objects.filter(pk=provider.pk).update(trouble=trouble)


# A provider that never stopped sending withdrawals would otherwise hold a worker for ever.
MOST_CALLS = 1000


def notices(departed: list[tuple[UUID, int]], dropped: list[UUID]) -> messages.Notices:
    held = Epoch.objects.exclude(state=Epoch.State.REFUSED).values_list("reference", flat=True)
    return messages.Notices(version=1, epochs=list(held), departed=departed, dropped=dropped)


def _swap_notices(client: ProviderClient) -> None:
    """Tells the provider which members have left, and hears which targets have withdrawn."""
    departed = Member.objects.filter(social_id="").order_by("pk")
    columns = departed.values_list("pk", "epoch__reference", "position", "epoch__state")
    last, dropped = 0, list[UUID]()
    for _ in range(MOST_CALLS):
        rows = list(columns.filter(pk__gt=last)[: messages.MOST_NOTICES])
        places = [(epoch, position) for _, epoch, position, _ in rows]
        reply = client.notify(notices(places, dropped))
        identity.require_pinned(reply.signer, client.provider.fingerprint)
        # While an epoch is uploading, a chunk with the row may still be on its way.
        if told := [pk for pk, _, _, state in rows if state == Epoch.State.SERVING]:
            Member.objects.filter(pk__in=told).delete()
        if dropped := reply.exchanges:
            _unlink(Exchange.objects.filter(reference__in=dropped))
        elif len(rows) < messages.MOST_NOTICES:
            return
        last = rows[-1][0] if rows else last


@transaction.atomic
def _unlink(withdrawn: QuerySet[Exchange]) -> None:
    """Their ids are forgotten too, or later panels and requests would still tell the provider."""
    social_ids = list(withdrawn.values_list("social_id", flat=True))
    User.objects.filter(social_id__in=social_ids).update(social_id="")
    Exchange.objects.filter(social_id__in=social_ids).delete()
    epochs.note_unlinked(social_ids)
    revisions.advance(PEOPLE)
