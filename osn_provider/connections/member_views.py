"""A member's own page: whom they are connected to, their data, and disconnecting."""

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse

from osn_provider import consent, partners
from osn_provider.connections import consent_pages, visits
from osn_provider.connections.models import Agreement
from osn_provider.connections.pages import MembersPage, Refusal, see_other, send_to_sign_in
from osn_provider.models import Account, Link
from osn_provider.sign_in.identity import Identity, SignInFailed


def _links_of(member: Identity) -> QuerySet[Link]:
    return Link.objects.filter(account__external_id=member.account_id)


def _to_own_page(query: str = "") -> HttpResponse:
    return see_other(reverse("connections:own") + query)


class OwnPageView(MembersPage):
    def get(self, request: HttpRequest) -> HttpResponse:
        if (member := visits.member(request)) is None:
            return self.show("signed_out.html")
        connections = [
            {
                "partner": link.partner_id,
                "shop": consent_pages.of(link.partner).shop_name,
                "agreement": Agreement.objects.filter(link=link).first(),
            }
            for link in _links_of(member).select_related("partner").order_by("pk")
        ]
        has_ended = "disconnected" in request.GET
        return self.show("own.html", name=member.name, connections=connections, has_ended=has_ended)


class SignInView(MembersPage):
    def post(self, request: HttpRequest) -> HttpResponse:
        try:
            return send_to_sign_in(request, {})
        except SignInFailed as failure:
            raise Refusal(503, "You cannot sign in just now", str(failure)) from None


class SignOutView(MembersPage):
    def post(self, request: HttpRequest) -> HttpResponse:
        visits.end(request)
        return _to_own_page()


class DisconnectView(MembersPage):
    def post(self, request: HttpRequest, partner: int) -> HttpResponse:
        if (member := visits.member(request)) is None:
            message = "You were no longer signed in. Sign in, and press Disconnect again."
            raise Refusal(403, "You are still connected", message)
        consent.withdraw(_links_of(member).filter(partner=partner))
        return _to_own_page("?disconnected")


class DownloadView(MembersPage):
    def get(self, request: HttpRequest) -> HttpResponse:
        if (member := visits.member(request)) is None:
            return _to_own_page()
        account = Account.objects.filter(external_id=member.account_id).first()
        held = consent.export(account) if account else {"accounts": [], "links": []}
        for link in held["links"]:
            link["service"] = consent_pages.of(partners.named(link["partner"])).shop_name
            # Whoever has it could claim this member's list at the shop.
            del link["social_id"]
        response = JsonResponse(held, json_dumps_params={"indent": 2, "ensure_ascii": False})
        response["Content-Disposition"] = 'attachment; filename="my-data.json"'
        return response
