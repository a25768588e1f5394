"""Checks for load balancers. They need no key and reveal no data."""

from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponsePermanentRedirect, JsonResponse
from django.middleware.common import CommonMiddleware
from django.views import View

from ppsr_party.api.lanes import Lane
from ppsr_party.api.models import LoginAttempts


class CommonMiddlewareBesideProbes(CommonMiddleware):
    """Probes and Prometheus call a server by its IP address. Their answers never use the host."""

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        is_probe = request.path in ("/health/live", "/health/ready", "/metrics")
        return None if is_probe else super().process_request(request)


class Live(View):
    lane = Lane.SPARE

    def get(self, request: HttpRequest) -> HttpResponse:
        return JsonResponse({"status": "live"})


class Ready(View):
    lane = Lane.QUICK

    def get(self, request: HttpRequest) -> HttpResponse:
        """Redis is not checked, because requests are answered without it."""
        with connection.cursor() as cursor:
            # It changes nothing, and fails on a database that is read-only.
            cursor.execute(f"DELETE FROM {LoginAttempts._meta.db_table} WHERE false")
        return JsonResponse({"status": "ready"})
