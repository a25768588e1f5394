"""The routes that partners call. A step that takes long is answered 202, and asked again."""

from collections.abc import Callable
from typing import Any, cast
from uuid import UUID

from django.http import HttpResponse
from django.urls import path
from rest_framework.request import Request
from rest_framework.views import APIView

from osn_provider.exchange import intake
from osn_provider.models import Exchange, Partner
from ppsr.exchange import messages
from ppsr.exchange.terms import ExchangeError
from ppsr_api.access import BearerAuthentication
from ppsr_api.bodies import read_body
from ppsr_api.problems import Problem
from workers import jobs
from workers.models import Job

WAIT_SECONDS = 10


class PartnerAuthentication(BearerAuthentication):
    holder = Partner


class PartnerView(APIView):
    authentication_classes = [PartnerAuthentication]
    permission_classes: list[Any] = []
    schema = None

    @property
    def partner(self) -> Partner:
        return cast(Partner, self.request.auth)

    def read(self, kind: type[messages.AnyMessage]) -> messages.AnyMessage:
        try:
            return messages.decode(kind, read_body(self.request, kind.LIMIT))
        except ExchangeError as error:
            raise Problem(400, "bad_message", str(error)) from None


class EpochView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        panel = self.read(messages.Panel)
        intake.accept_panel(partner=self.partner, reference=reference, panel=panel)
        return HttpResponse(status=204)


class OpenView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        message = self.read(messages.Open)
        exchange = intake.accept_open(partner=self.partner, reference=reference, message=message)
        return _reply(exchange, _weights)


class RankView(PartnerView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        message = self.read(messages.Slots)
        exchange = intake.accept_slots(partner=self.partner, reference=reference, message=message)
        return _reply(exchange, _ranking)


def _reply(exchange: Exchange, stored: Callable[[int], messages.Message | None]) -> HttpResponse:
    job = jobs.wait(exchange.job_id, seconds=WAIT_SECONDS) if exchange.job_id else None
    if job and not job.finished_at:
        return HttpResponse(status=202)
    if job and job.state == Job.State.FAILED:
        raise Problem(422, "failed", "The provider could not do this step. Its admin says why.")
    if (message := stored(exchange.pk)) is None:
        raise Problem(409, "out_of_order", "That exchange has moved past this step.")
    return HttpResponse(message.encode(), content_type="application/json")


def _weights(exchange_id: int) -> messages.Weights | None:
    weighed = Exchange.objects.filter(pk=exchange_id).exclude(weights=None)
    for modulus, ciphertexts in weighed.values_list("key__modulus", "weights"):
        return messages.Weights(version=1, modulus=modulus, ciphertexts=ciphertexts)
    return None


def _ranking(exchange_id: int) -> messages.Ranking | None:
    ranked = Exchange.objects.filter(pk=exchange_id).exclude(ranking=None)
    for positions in ranked.values_list("ranking", flat=True):
        return messages.Ranking(version=1, positions=positions)
    return None


urlpatterns = [
    path("epochs/<uuid:reference>", EpochView.as_view()),
    path("exchanges/<uuid:reference>", OpenView.as_view()),
    path("exchanges/<uuid:reference>/ranking", RankView.as_view()),
]
