"""Tells a browser which pages may call the API."""

from collections.abc import Callable

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse

from ppsr_party.api import keys, problems
from ppsr_party.api.tokens import PageCaller

_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, DELETE",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, PPSR-Clock",
    "Access-Control-Max-Age": "7200",
}


class CorsMiddleware:
    """A browser asks first whether a page may send a key, and only a key's origins may.

    Answers to a server's key are kept from every page, so that nobody comes to rely on one there.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        origin = request.META.get("HTTP_ORIGIN")
        if not (origin and request.path_info.startswith("/api/v1/")):
            return self.get_response(request)
        if request.method == "OPTIONS":
            response = _preflight(origin)
            is_readable = response.status_code == 204
        else:
            response = self.get_response(request)
            is_from_page = isinstance(getattr(request, "auth", None), PageCaller)
            # A page has to know when its token has expired.
            is_readable = is_from_page or response.status_code == 401
        if is_readable:
            response["Access-Control-Allow-Origin"] = origin
            response["Access-Control-Expose-Headers"] = "Retry-After"
        response["Vary"] = "Origin"
        return response


def _preflight(origin: str) -> HttpResponse:
    try:
        if keys.has_origin(origin):
            return HttpResponse(status=204, headers=_PREFLIGHT)
    except (OperationalError, InterfaceError) as error:
        return problems.database_unavailable(error)
    return problems.respond(403, "wrong_origin", "No browser's key has that origin.")
