"""The routes that partners call. A step that takes long is answered 202, and asked again."""

from typing import cast
from uuid import UUID

from django.http import HttpResponse
from django.urls import path
from django.utils import timezone
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from osn_provider.exchange import intake, panels
from osn_provider.models import Exchange, Partner
from ppsr.exchange import messages
from ppsr.exchange.terms import ExchangeError, Method
from ppsr_party.api.problems import Problem
from ppsr_party.api.requests import BearerAuthentication, read_body
from ppsr_party.privacy.audit_log import Conversation
from workers import jobs
from workers.models import Job

WAIT_SECONDS = 10


class PartnerAuthentication(BearerAuthentication):
    holder = Partner


class PartnerView(APIView):
    authentication_classes = [PartnerAuthentication]
    permission_classes: list[type[BasePermission]] = []
    schema = None

    @property
    def partner(self) -> Partner:
        return cast(Partner, self.request.auth)

    @property
    def log(self) -> Conversation:
        return Conversation(self.partner.name, self.kwargs.get("reference"))

    def check_permissions(self, request: Request) -> None:
        if self.partner.expires_at and self.partner.expires_at <= timezone.now():
            raise Problem(403, "agreement_expired", "The agreement with this partner has ended.")

    def read(self, kind: type[messages.AnyMessage]) -> messages.AnyMessage:
        return messages.decode(kind, read_body(self.request, kind.LIMIT))

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, ExchangeError):
            exc = Problem(400, "bad_message", str(exc))
        if isinstance(exc, Problem) and exc.status < 500:
            # Not the words, which may quote the message.
            self.log.note("refused", code=exc.code, status=exc.status)
        return super().handle_exception(exc)


class OfferView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        offer = self.read(messages.Offer)
        epoch = panels.accept_offer(partner=self.partner, reference=reference, offer=offer)
        reply = messages.Acceptance(
            version=1, method=Method(epoch.method), chunk_size=epoch.chunk_size
        )
        self.log.received(offer)
        self.log.sent(reply)
        return _respond(reply.encode())


class MembersView(PartnerView):
    def put(self, request: Request, reference: UUID, chunk: int) -> HttpResponse:
        members = self.read(messages.Members)
        panels.accept_members(
            partner=self.partner, reference=reference, chunk=chunk, members=members
        )
        self.log.received(members)
        return HttpResponse(status=204)


class ActivationView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        activation = self.read(messages.Activation)
        panels.activate(partner=self.partner, reference=reference)
        self.log.received(activation)
        return HttpResponse(status=204)


class OpenView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        message = self.read(messages.Open)
        exchange = intake.accept_open(partner=self.partner, reference=reference, message=message)
        return _stored_reply(exchange, "weighed")


class RankView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        message = self.read(messages.Slots)
        exchange = intake.accept_slots(partner=self.partner, reference=reference, message=message)
        return _stored_reply(exchange, "ranking")


class NoticesView(PartnerView):
    def check_permissions(self, request: Request) -> None:
        """Withdrawals must still cross after the agreement has ended."""

    def put(self, request: Request) -> HttpResponse:
        message = self.read(messages.Notices)
        return _respond(panels.answer_notices(partner=self.partner, notices=message).encode())


def _stored_reply(exchange: Exchange, column: str) -> HttpResponse:
    job = jobs.wait(exchange.job_id, seconds=WAIT_SECONDS) if exchange.job_id else None
    if job and not job.finished_at:
        if not Job.objects.filter(finished_at=None, state=Job.State.RUNNING).exists():
            raise Problem(503, "no_workers", "No worker has taken up this step.")
        return HttpResponse(status=202)
    stored = Exchange.objects.values_list(column, "link", "refusal", "refusal_detail")
    reply, link, refusal, detail = stored.get(pk=exchange.pk)
    if link is None:
        raise intake.not_linked()
    if refusal:
        raise Problem(422, refusal, detail)
    if reply is not None:
        return _respond(reply)
    if job and job.state == Job.State.FAILED:
        raise Problem(422, "failed", "The provider could not do this step. Its admin says why.")
    raise Problem(409, "out_of_order", "That exchange has moved past this step.")


def _respond(body: bytes) -> HttpResponse:
    return HttpResponse(body, content_type="application/json")


urlpatterns = [
    path("epochs/<uuid:reference>", OfferView.as_view()),
    path("epochs/<uuid:reference>/chunks/<int:chunk>", MembersView.as_view()),
    path("epochs/<uuid:reference>/activation", ActivationView.as_view()),
    path("exchanges/<uuid:reference>", OpenView.as_view()),
    path("exchanges/<uuid:reference>/ranking", RankView.as_view()),
    path("notices", NoticesView.as_view()),
]
