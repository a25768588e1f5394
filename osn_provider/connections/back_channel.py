"""The routes that a partner calls while one of its users connects."""

from collections.abc import Iterable
from uuid import UUID

from django.http import HttpResponse
from django.urls import path
from rest_framework.request import Request

from osn_provider.connections import attempts
from osn_provider.exchange.views import PartnerView
from ppsr.exchange import messages
from ppsr_party.console import funnel
from ppsr_party.privacy.audit_log import Conversation


class ConnectionView(PartnerView):
    def count(self, refusals: Iterable[str], kind: str = "") -> None:
        """These are not exchanges, so the console must not count them among the refused ones."""
        for code in refusals:
            funnel.count_refusal(code, self.partner.name)


class PushView(ConnectionView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        message = self.receive(messages.PushedRequest)
        return self.send(attempts.push(self.partner, reference, message))


class RedemptionView(ConnectionView):
    def put(self, request: Request, reference: UUID) -> HttpResponse:
        link = attempts.redeem(self.partner, self.receive(messages.Redemption))
        self.logs = [Conversation(self.partner.name, reference, link.account_id)]
        return self.send(messages.Grant(version=2, social_id=link.social_id))


class CancellationView(ConnectionView):
    needs_agreement = False

    def put(self, request: Request, reference: UUID) -> HttpResponse:
        self.receive(messages.Cancellation)
        links = attempts.cancel(self.partner, reference)
        return self.send(messages.Cancelled(version=2, links=links))


urlpatterns = [
    path("<uuid:reference>", PushView.as_view()),
    path("<uuid:reference>/redemption", RedemptionView.as_view()),
    path("<uuid:reference>/cancellation", CancellationView.as_view()),
]
