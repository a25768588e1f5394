"""From the shop's Connect button, through signing in and the consent page, back to the shop."""

from urllib.parse import urlencode, urljoin

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse

from osn_provider.connections import attempts, consent_pages, rationing, visits, wording
from osn_provider.connections.attempt_models import Attempt
from osn_provider.connections.models import Wording
from osn_provider.connections.pages import MembersPage, Refusal, Shop, see_other, send_to_sign_in
from osn_provider.sign_in import flow
from osn_provider.sign_in.identity import Identity, SignInFailed


class AttemptPage(MembersPage):
    def answer(self, request: HttpRequest, **arguments: object) -> HttpResponseBase:
        try:
            return super().answer(request, **arguments)
        except attempts.Unusable as reason:
            raise _refusal(request.GET.get("request_uri", ""), str(reason)) from None


def _refusal(request_uri: str, reason: str) -> Refusal:
    """After a second tap or the Back button, the member has often connected already."""
    attempt, heading = attempts.named(request_uri), "You cannot connect from this page"
    if attempt is None:
        return Refusal(400, heading, reason)
    shop = Shop(consent_pages.of(attempt.partner).shop_name, urljoin(attempt.return_to, "/"))
    if attempt.link_id:
        return Refusal(409, "You have connected already", "There is nothing more to do.", shop)
    return Refusal(400, heading, reason, shop)


class ConsentView(AttemptPage):
    """Each attempt has a sign-in of its own, so that its token is never one that was revoked."""

    def get(self, request: HttpRequest) -> HttpResponse:
        attempt = attempts.find(**self.asked)
        if member := visits.member(request, self.asked["request_uri"]):
            return self.ask(attempt, member)
        try:
            return send_to_sign_in(request, self.asked)
        except SignInFailed as failure:
            return see_other(attempts.refuse(attempt, failure.error))

    def post(self, request: HttpRequest) -> HttpResponse:
        attempt = attempts.find(**self.asked)
        if request.POST.get("answer") != "agree":
            address = attempts.refuse(attempt, "access_denied")
            visits.end(request)
            return see_other(address)
        if (member := visits.member(request, self.asked["request_uri"])) is None:
            return see_other(request.get_full_path())
        present = self.wording_for(attempt)
        if request.POST.get("wording") != present.digest:
            return self.ask(attempt, member, has_changed=True)
        return see_other(attempts.agree(attempt, member, wording.saved(present)))

    @property
    def asked(self) -> dict[str, str]:
        return {name: self.request.GET.get(name, "") for name in ("client_id", "request_uri")}

    def wording_for(self, attempt: Attempt) -> Wording:
        return wording.present(consent_pages.of(attempt.partner), self.server)

    def ask(self, attempt: Attempt, member: Identity, has_changed: bool = False) -> HttpResponse:
        present = self.wording_for(attempt)
        heading, _, body = present.text.partition("\n\n")
        words = {"heading": heading, "body": body, "digest": present.digest}
        return self.show("consent.html", name=member.name, has_changed=has_changed, **words)


class SignedInView(AttemptPage):
    """Where the network's server sends a member back to."""

    def get(self, request: HttpRequest) -> HttpResponse:
        state = request.GET.get("state", "")
        kept = visits.kept_while_signing_in(request, state)
        if kept is None:
            message = (
                "It has expired or been used, or your browser has blocked its cookie. "
                "Go back to where you began, and start again."
            )
            raise Refusal(400, "This sign-in is over", message)
        asked = kept["asked"]
        try:
            with rationing.sign_in_step(request):
                member = flow.complete(kept["flow"], request.GET)
        except SignInFailed as failure:
            if not asked:
                raise Refusal(400, "You are not signed in", str(failure)) from None
            response = see_other(attempts.refuse(attempts.find(**asked), failure.error))
        else:
            response = self.welcome(member, asked)
        visits.stop_signing_in(response, state)
        return response

    def welcome(self, member: Identity, asked: dict[str, str]) -> HttpResponse:
        if asked:
            response = see_other(f"{reverse('connections:consent')}?{urlencode(asked)}")
        else:
            response = see_other(reverse("connections:own"))
        visits.begin(response, member, asked.get("request_uri", ""))
        return response
