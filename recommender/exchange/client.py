"""Calls to the provider. Each goes in the audit log, and all but `redeem` can be repeated."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from uuid import UUID

import msgspec
from django.db import transaction
from django.utils import timezone

from ppsr.exchange import identity, messages
from ppsr.exchange.messages import AnyMessage, Message
from ppsr.exchange.terms import ExchangeError
from ppsr_party.api import sealing
from ppsr_party.calls import Refused, Unavailable, call
from ppsr_party.privacy import audit_log, removals
from ppsr_party.privacy.audit_log import Conversation, log_message
from ppsr_party.privacy.people import SOCIAL_ID_DIGEST
from ppsr_party.records import revisions
from recommender.exchange import epochs, lifetimes, links, readiness, social_lists
from recommender.exchange.models import Epoch, Exchange, Member, Provider
from recommender.models import User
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
    def __init__(self, provider: Provider, *, seconds: float = math.inf) -> None:
        """All of this client's calls together may take that many `seconds`."""
        self.provider = provider
        self._deadline = time.monotonic() + seconds
        self._secret = sealing.unseal(provider.sealed_secret, SECRET_LABEL).decode()

    def offer(self, epoch: UUID, offer: messages.Offer) -> messages.Acceptance:
        return self._ask(self._log(epoch), f"epochs/{epoch}", offer, messages.Acceptance)

    def prove_key(self, epoch: UUID, proof: messages.KeyProof) -> None:
        self._put(self._log(epoch), f"epochs/{epoch}/key", proof)

    def send_members(self, epoch: UUID, chunk: int, members: messages.Members) -> None:
        self._put(self._log(epoch), f"epochs/{epoch}/chunks/{chunk}", members)

    def activate(self, epoch: UUID) -> None:
        self._put(self._log(epoch), f"epochs/{epoch}/activation", messages.Activation(version=2))

    def sketches(
        self, message: messages.Targets, users: Sequence[int]
    ) -> list[messages.Sum | messages.Refusal]:
        """An answer for each target. `users` are their primary keys, for the log."""
        logs = [
            Conversation(self.provider.url, target.exchange, user)
            for target, user in zip(message.targets, users, strict=True)
        ]
        answers = self._ask(logs, "sketches", message, messages.Sketches).answers
        if len(answers) != len(logs):
            raise ExchangeError(f"Expected {len(logs)} answers, but got {len(answers)}.")
        audit_log.note_refusals("was refused", answers, logs)
        return answers

    def open(
        self, reference: UUID, user: int, message: messages.Open, panel_size: int
    ) -> messages.Weights:
        log, limit = self._log(reference, user), messages.limit_for(panel_size)
        return self._ask(log, f"exchanges/{reference}", message, messages.Weights, limit)

    def rank(self, reference: UUID, user: int, slots: messages.Slots) -> messages.Ranking:
        path = f"exchanges/{reference}/ranking"
        return self._ask(self._log(reference, user), path, slots, messages.Ranking)

    def notify(
        self,
        departed: Sequence[tuple[UUID, int]] = (),
        heard: messages.Withdrawals | None = None,
        *,
        is_trial: bool = False,
    ) -> messages.Withdrawals:
        """Says who has left, and that what was last `heard` is done. Checks the pinned identity.

        A trial changes nothing at the provider, since its credential may be another partner's.
        """
        held = Epoch.objects.exclude(state=Epoch.State.REFUSED).values_list("reference", flat=True)
        notices = messages.Notices(
            version=2,
            epochs=list(held),
            departed=list(departed),
            dropped=heard.exchanges if heard else [],
            unlinked=heard.links if heard else [],
        )
        logs, path = self._log(), "notices?trial" if is_trial else "notices"
        body = self._put(
            logs if notices.has_news else [], path, notices, messages.Withdrawals.LIMIT
        )
        reply = messages.decode(messages.Withdrawals, body)
        if reply.has_news:
            log_message("received", reply, logs)
        identity.require_pinned(reply.signer, self.provider.fingerprint)
        return reply

    def end_links(self, digests: list[str]) -> None:
        self._put(self._log(), "endings", messages.Endings(version=2, links=digests))

    def push_request(self, reference: UUID, request: messages.PushedRequest) -> messages.Invitation:
        """Opens an attempt to connect. Checks the pinned identity."""
        path = f"connections/{reference}"
        reply = self._ask(self._log(reference), path, request, messages.Invitation)
        identity.require_pinned(reply.signer, self.provider.fingerprint)
        return reply

    def redeem(self, reference: UUID, redemption: messages.Redemption) -> str:
        """The new link's social id. Sent a second time, this would end the link."""
        path = f"connections/{reference}/redemption"
        return self._ask(self._log(reference), path, redemption, messages.Grant).social_id

    def cancel(self, reference: UUID) -> list[str]:
        """The digest of the social id that the attempt's code was redeemed for, if it was."""
        path, message = f"connections/{reference}/cancellation", messages.Cancellation(version=2)
        return self._ask(self._log(reference), path, message, messages.Cancelled).links

    def outlook(self, about: UUID | messages.Offer) -> Refused | None:
        """What the provider would say to that offer, or to any exchange on that epoch."""
        inquiry = messages.Inquiry(version=2, about=about)
        refusal = self._ask([], "outlook", inquiry, messages.Outlook).refusal
        return refusal_from(refusal.code, refusal.detail) if refusal else None

    def _log(self, reference: UUID | None = None, user: int | None = None) -> list[Conversation]:
        return [Conversation(self.provider.url, reference, user)]

    def _ask(
        self,
        logs: list[Conversation],
        path: str,
        message: Message,
        kind: type[AnyMessage],
        limit: int = 0,
    ) -> AnyMessage:
        reply = messages.decode(kind, self._put(logs, path, message, limit or kind.LIMIT))
        log_message("received", reply, logs)
        return reply

    def _put(
        self, logs: list[Conversation], path: str, message: Message, limit: int = Message.LIMIT
    ) -> bytes:
        content = message.encode()
        for _ in range(MOST_POLLS):
            seconds_left = self._deadline - time.monotonic()
            if seconds_left <= 0:
                raise Unavailable("The provider is too slow.")
            log_message("sent", message, logs)
            status, body = call(
                "provider",
                "PUT",
                f"{self.provider.url}/exchange/v1/{path}",
                content,
                token=self._secret,
                limit=limit,
                seconds=min(seconds_left, LONGEST_REPLY_SECONDS),
                too_long=ExchangeError,
            )
            if status in (200, 204):
                return body
            if status != 202:
                error = _error(status, body)
                if isinstance(error, Refused):
                    for log in logs:
                        log.note("was refused", code=error.code)
                raise error
            if body == messages.ALL_STILL_READING:
                raise Busy(social_lists.STILL_READING)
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
    return refusal_from(problem.code, problem.detail)


def refusal_from(code: str, detail: str) -> Refused:
    """The provider's words, made safe to store and to show."""
    words = f"The provider refused: {_printable(detail)[:300]}"
    return Refused(_printable(code)[:50] or "refused", words)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))


@contextmanager
def calling() -> Iterator[ProviderClient]:
    """Raises RetryLater if the provider is away, and Refused if it refuses or talks nonsense.

    The notices check the pinned fingerprint before any id is sent, and keep anyone who has left out
    of what follows.
    """
    if (provider := Provider.objects.first()) is None:
        raise JobFailed("No provider is paired.")
    client = ProviderClient(provider)
    try:
        _check_pairing(client)
        try:
            yield client
        except Refused:
            # The provider is there, and has refused only this.
            _record_error(provider, "")
            raise
        _record_error(provider, "")
    except Unavailable as reason:
        _record_error(provider, str(reason))
        raise RetryLater(reason) from None
    except Busy as reason:
        _record_error(provider, "")
        raise RetryLater(reason) from None
    except ExchangeError as error:
        raise Refused("bad_reply", str(error)) from None


def _check_pairing(client: ProviderClient) -> None:
    """A refusal of the notices is one of the pairing itself. It stands until they get through."""
    row = Provider.objects.filter(
        pk=client.provider.pk, sealed_secret=client.provider.sealed_secret
    )
    try:
        refusing = _swap_notices(client)
    except (Refused, ExchangeError) as error:
        if row.update(refusal=getattr(error, "code", "bad_reply"), trouble=str(error)):
            lifetimes.cut_short()
        raise
    lifetimes.restore()
    if refusing != client.provider.refusal:
        client.provider.refusal, client.provider.trouble = refusing, ""
        row.update(refusal=refusing, trouble="")
        if not refusing:
            epochs.try_again(refused_before=timezone.now())


def poll_notices() -> None:
    """Erasures and withdrawals cross within a minute, and an epoch starts as soon as one can."""
    epochs.note_unlinked()
    with suppress(Refused, JobFailed, RetryLater), calling() as client:
        # If these are refused they wait, and must not hold up the epoch.
        with suppress(Refused):
            links.report_ended(client.end_links)
        if client.provider.refusal != "agreement_expired":
            readiness.keep_ready(client.outlook)


def catch_up() -> None:
    """For a pairing that has just been made. What fails here, the next poll does."""
    with suppress(Refused, JobFailed, RetryLater), calling() as client:
        if client.provider.refusal != "agreement_expired":
            readiness.check_serving(client.outlook)


def _record_error(provider: Provider, trouble: str) -> None:
    if provider.trouble != trouble:
        provider.trouble = trouble
        Provider.objects.filter(pk=provider.pk).update(trouble=trouble)


# A provider that never stopped sending withdrawals would otherwise hold a worker for ever.
MOST_CALLS = 1000


def _swap_notices(client: ProviderClient) -> str:
    """Tells the provider which members have left, and hears which targets have withdrawn.

    Returns the code that it would refuse any exchange with, or nothing.
    """
    departed = Member.objects.filter(social_id="").order_by("pk")
    columns = departed.values_list("pk", "epoch__reference", "position", "epoch__state")
    last, heard = 0, None
    for _ in range(MOST_CALLS):
        rows = list(columns.filter(pk__gt=last)[: messages.MOST_NOTICES])
        reply = client.notify([(epoch, position) for _, epoch, position, _ in rows], heard)
        if client.provider.partner is None:
            client.provider.partner = reply.partner
            Provider.objects.filter(partner=None).update(partner=reply.partner)
        # While an epoch is uploading, a chunk with the row may still be on its way.
        if told := [pk for pk, _, _, state in rows if state == Epoch.State.SERVING]:
            Member.objects.filter(pk__in=told).delete()
        heard = reply if reply.has_news else None
        if heard:
            _unlink(heard)
        elif len(rows) < messages.MOST_NOTICES:
            break
        last = rows[-1][0] if rows else last
    return reply.refusing


@transaction.atomic
def _unlink(withdrawals: messages.Withdrawals) -> None:
    """Their ids are forgotten too, or later panels and requests would still tell the provider."""
    targets = Exchange.objects.filter(reference__in=withdrawals.exchanges)
    linked = User.objects.alias(digest=SOCIAL_ID_DIGEST).filter(digest__in=withdrawals.links)
    social_ids = {
        *linked.values_list("social_id", flat=True),
        *targets.values_list("social_id", flat=True),
    }
    removals.note("social id", zip(social_ids))
    User.objects.filter(social_id__in=social_ids).update(social_id="")
    links.delete_traces(social_ids)
    revisions.advance(PEOPLE)
