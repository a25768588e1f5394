"""The routes that partners call. A step that takes long is answered 202, and asked again."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import cast
from uuid import UUID

from django.http import HttpResponse
from django.urls import path
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from osn_provider import consent, partners
from osn_provider.connections import first_lists
from osn_provider.exchange import first_readings, intake, outlook, panels, uploads
from osn_provider.exchange.first_readings import StillReading
from osn_provider.models import Exchange, Partner
from ppsr.exchange import messages
from ppsr.exchange.identity import certify_bases
from ppsr.exchange.terms import ExchangeError
from ppsr_party.api.models import Credential
from ppsr_party.api.problems import Problem
from ppsr_party.api.requests import BearerAuthentication, read_body
from ppsr_party.api.tokens import PageCaller
from ppsr_party.console import counts
from ppsr_party.console.counts import Kind
from ppsr_party.privacy import audit_log, keyring
from ppsr_party.privacy.audit_log import Conversation, log_message
from ppsr_party.privacy.refusals import in_words
from workers import jobs
from workers.models import Job

WAIT_SECONDS = 10


class CredentialRenewed(AuthenticationFailed):
    default_code = "credential_renewed"
    default_detail = "That credential was revoked when a newer one was issued."


class PartnerAuthentication(BearerAuthentication):
    holder = Partner

    def caller(self, request: Request, secret: str) -> Credential | PageCaller:
        try:
            return super().caller(request, secret)
        except AuthenticationFailed:
            # A partner that is only waiting for its new credential may keep its lists.
            if partners.was_renewed(secret):
                raise CredentialRenewed from None
            raise


class PartnerView(APIView):
    authentication_classes = [PartnerAuthentication]
    permission_classes: list[type[BasePermission]] = []
    schema = None
    # A link must be able to end after the agreement has.
    needs_agreement = True
    # Where this request is logged, once its message has been read.
    logs: Sequence[Conversation] = ()

    @property
    def partner(self) -> Partner:
        return cast(Partner, self.request.auth)

    def read(self, kind: type[messages.AnyMessage]) -> messages.AnyMessage:
        return messages.decode(kind, read_body(self.request, kind.LIMIT))

    def receive(self, kind: type[messages.AnyMessage]) -> messages.AnyMessage:
        """Logs the message before anything can refuse it, as the partner did when it sent it."""
        message = self.read(kind)
        self.logs = intake.conversations(self.partner, self.kwargs.get("reference"), message)
        log_message("received", message, self.logs)
        if self.needs_agreement and self.partner.has_expired:
            raise Problem(403, "agreement_expired", "The agreement with this partner has ended.")
        return message

    def send(self, reply: messages.Message) -> HttpResponse:
        log_message("sent", reply, self.logs)
        return _respond(reply.encode())

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, ExchangeError):
            exc = Problem(400, "bad_message", str(exc))
        if isinstance(exc, Problem) and exc.status < 500:
            for log in self.logs or [Conversation(self.partner.name, self.kwargs.get("reference"))]:
                # Not the words, which may quote the message.
                log.note("refused", code=exc.code)
            is_upload = "/epochs/" in self.request.path and exc.status == 422
            self.count([exc.code], Kind.EPOCH if is_upload else Kind.EXCHANGE)
        return super().handle_exception(exc)

    def count(self, refusals: Iterable[str], kind: str = Kind.EXCHANGE) -> None:
        """Most refused exchanges are never stored, so the console goes by these counts."""
        counts.add(kind, self.partner.name, Counter(map(in_words, refusals)))


class OfferView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        offer = self.receive(messages.Offer)
        if not _is_checked(
            uploads.accept_offer(partner=self.partner, reference=reference, offer=offer)
        ):
            return HttpResponse(status=202)
        if (epoch := self.partner.epoch_set.filter(reference=reference).first()) is None:
            raise Problem(404, "unknown_epoch", "That epoch has been replaced.")
        key = epoch.bases
        bases = certify_bases(keyring.open_identity(), bytes(key.public)) if key else None
        return self.send(messages.Acceptance(version=2, chunk_size=epoch.chunk_size, bases=bases))


class KeyProofView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        proof = self.receive(messages.KeyProof)
        job = uploads.accept_key_proof(partner=self.partner, reference=reference, proof=proof)
        return HttpResponse(status=204 if _is_checked(job) else 202)


class MembersView(PartnerView):
    def put(self, request: Request, reference: UUID, chunk: int) -> HttpResponse:
        members = self.receive(messages.Members)
        job = uploads.accept_members(
            partner=self.partner, reference=reference, chunk=chunk, members=members
        )
        return HttpResponse(status=204 if _is_checked(job) else 202)


class ActivationView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        self.receive(messages.Activation)
        uploads.activate(partner=self.partner, reference=reference)
        counts.dismiss(counts.of_last_day(Kind.EPOCH).filter(sender=self.partner.name))
        return HttpResponse(status=204)


class SketchesView(PartnerView):
    def put(self, request: Request) -> HttpResponse:
        message = self.receive(messages.Targets)
        social_ids = {target.social_id for target in message.targets}
        first_readings.wait(self.partner, social_ids, seconds=WAIT_SECONDS)
        refused = intake.accept_targets(partner=self.partner, message=message)
        if all(isinstance(refused.get(t.exchange), StillReading) for t in message.targets):
            return _respond(messages.ALL_STILL_READING, status=202)
        asked = self.partner.exchange_set.filter(
            reference__in=[t.exchange for t in message.targets]
        )
        for job_id in set(
            asked.filter(sketch=None, job__isnull=False).values_list("job", flat=True)
        ):
            if _finished(job_id) is None:
                return HttpResponse(status=202)
        answers = intake.answers(self.partner, message.targets, refused)
        response = self.send(messages.Sketches(version=2, answers=answers))
        audit_log.note_refusals("refused", answers, self.logs)
        codes = [
            getattr(answer, "code", "") for answer in answers if answer != messages.STILL_READING
        ]
        self.count(filter(None, codes))
        self.count((code for code in codes if not code), Kind.ANSWERED)
        first_lists.count(self.partner, asked.filter(sketch__isnull=False))
        return response


class DirectView(PartnerView):
    def send_stored(
        self, exchange: Exchange, column: str, kind: type[messages.Message]
    ) -> HttpResponse:
        if (body := _stored_reply(exchange, column)) is None:
            return HttpResponse(status=202)
        log_message("sent", messages.decode(kind, body), self.logs)
        return _respond(body)


class OpenView(DirectView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        message = self.receive(messages.Open)
        first_readings.wait(self.partner, [message.social_id], seconds=WAIT_SECONDS)
        try:
            exchange = intake.accept_open(
                partner=self.partner, reference=reference, message=message
            )
        except StillReading:
            return _respond(messages.ALL_STILL_READING, status=202)
        return self.send_stored(exchange, "weighed", messages.Weights)


class RankView(DirectView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        message = self.receive(messages.Slots)
        exchange = intake.accept_slots(partner=self.partner, reference=reference, message=message)
        reply = self.send_stored(exchange, "ranking", messages.Ranking)
        if reply.status_code == 200:
            self.count([""], Kind.ANSWERED)
            first_lists.count(self.partner, Exchange.objects.filter(pk=exchange.pk))
        return reply


class NoticesView(PartnerView):
    def put(self, request: Request) -> HttpResponse:
        notices, log = self.read(messages.Notices), Conversation(self.partner.name)
        if notices.has_news:
            log.received(notices)
        # Whoever is only trying a credential may not be the partner, nor hold its epochs.
        if "trial" not in request.query_params:
            # The notices come before any other call, so they stand for them all.
            partners.note_call(self.partner)
            panels.accept_notices(partner=self.partner, notices=notices)
        reply = panels.withdrawals_for(self.partner)
        if reply.has_news:
            log.sent(reply)
        return _respond(reply.encode())


class EndingsView(PartnerView):
    needs_agreement = False

    def put(self, request: Request) -> HttpResponse:
        consent.end_for_partner(self.partner, self.receive(messages.Endings).links)
        return HttpResponse(status=204)


class OutlookView(PartnerView):
    def put(self, request: Request) -> HttpResponse:
        refusal = outlook.refusal_of(self.partner, self.read(messages.Inquiry).about)
        return _respond(messages.Outlook(version=2, refusal=refusal).encode())


def _finished(job_id: int) -> Job | None:
    """The job, or None if it has not ended in the time that a request may wait."""
    job = jobs.wait(job_id, seconds=WAIT_SECONDS)
    if job.finished_at:
        return job
    if not Job.objects.filter(finished_at=None, state=Job.State.RUNNING).exists():
        raise Problem(503, "no_workers", "No worker has taken up this step.")
    return None


def _is_checked(step: Job | None) -> bool:
    """Whether an upload's step needs no more waiting for. Raises if it came to nothing."""
    if step is None:
        return True
    if (job := _finished(step.pk)) is None:
        return False
    if job.state == Job.State.FAILED:
        raise Problem(422, "failed", intake.FAILED)
    if refusal := job.result.get("refusal"):
        raise Problem(422, "bad_proof", refusal)
    return True


def _stored_reply(exchange: Exchange, column: str) -> bytes | None:
    """None while its job is still at work."""
    job = None
    if exchange.job_id and (job := _finished(exchange.job_id)) is None:
        return None
    stored = Exchange.objects.values_list(column, "link", "refusal", "refusal_detail")
    reply, link, refusal, detail = stored.get(pk=exchange.pk)
    if link is None:
        raise intake.not_linked()
    if refusal:
        raise Problem(422, refusal, detail)
    if reply is not None:
        return bytes(reply)
    if job and job.state == Job.State.FAILED:
        raise Problem(422, "failed", intake.FAILED)
    raise Problem(409, "out_of_order", "That exchange has moved past this step.")


def _respond(body: bytes, status: int = 200) -> HttpResponse:
    return HttpResponse(body, status=status, content_type="application/json")


urlpatterns = [
    path("epochs/<uuid:reference>", OfferView.as_view()),
    path("epochs/<uuid:reference>/key", KeyProofView.as_view()),
    path("epochs/<uuid:reference>/chunks/<int:chunk>", MembersView.as_view()),
    path("epochs/<uuid:reference>/activation", ActivationView.as_view()),
    path("sketches", SketchesView.as_view()),
    path("exchanges/<uuid:reference>", OpenView.as_view()),
    path("exchanges/<uuid:reference>/ranking", RankView.as_view()),
    path("notices", NoticesView.as_view()),
    path("endings", EndingsView.as_view()),
    path("outlook", OutlookView.as_view()),
]
