"""What the members' pages share: their headers, their messages and signing in."""

from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.cache import add_never_cache_headers
from django.views import View

from osn_provider.connections import rationing, visits
from osn_provider.sign_in import flow, servers
from osn_provider.sign_in.models import SignInServer

# No script runs, and no other site may frame a page to trick a member into pressing its button.
POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class Shop(NamedTuple):
    name: str
    url: str


class Refusal(Exception):
    """Ends a request in a page with a heading, a message, and maybe a way back to the shop."""

    def __init__(self, status: int, heading: str, message: str, shop: Shop | None = None) -> None:
        super().__init__(message)
        self.status, self.heading, self.shop = status, heading, shop


class MembersPage(View):
    server: SignInServer

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            response = self.answer(request, **kwargs)
        except Refusal as refusal:
            words = {"heading": refusal.heading, "message": str(refusal)}
            response = self.show("message.html", shop=refusal.shop, **words)
            response.status_code = refusal.status
        response["Content-Security-Policy"] = POLICY
        add_never_cache_headers(response)
        return response

    def answer(self, request: HttpRequest, **arguments: object) -> HttpResponseBase:
        """Raises Refusal."""
        server = servers.current()
        if server is None:
            raise Refusal(404, "Not available", "This network does not offer connections.")
        self.server = server
        return super().dispatch(request, **arguments)

    def show(self, template: str, **context: object) -> HttpResponse:
        context["network"] = servers.current()
        return render(self.request, f"connections/{template}", context)


def send_to_sign_in(request: HttpRequest, asked: dict[str, str]) -> HttpResponse:
    """`asked` names the attempt to come back to, or is empty. Raises SignInFailed."""
    with rationing.sign_in_step(request):
        url, kept = flow.begin()
    response = see_other(url)
    visits.keep_while_signing_in(request, response, {"flow": kept, "asked": asked})
    return response


def see_other(url: str) -> HttpResponse:
    """RFC 9700 asks for 303, with which no browser posts a form on to the next site."""
    response = redirect(url)
    response.status_code = 303
    return response
