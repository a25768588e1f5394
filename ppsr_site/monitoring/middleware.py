"""Each request gets an id, a log line and a place in the metrics, under its route's pattern."""

import logging
import re
import secrets
import time
from collections.abc import Callable
from http import HTTPMethod

from django.http import HttpRequest, HttpResponse

from ppsr_site.monitoring import metrics
from workers import context

logger = logging.getLogger(__name__)

# A UUID, as proxies make them. Any other text might be somebody's name.
_GIVEN_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_POLLED = ("/health/", "/metrics")


class MonitoringMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        given = request.META.get("HTTP_X_REQUEST_ID", "")
        request_id = given if _GIVEN_ID.fullmatch(given) else secrets.token_hex(16)
        with context.working_for(request_id=request_id):
            started = time.perf_counter()
            response = self.get_response(request)
            _record(request, response.status_code, time.perf_counter() - started)
        response["X-Request-ID"] = request_id
        return response


def _record(request: HttpRequest, status: int, seconds: float) -> None:
    method = request.method if request.method in HTTPMethod.__members__ else "other"
    match = request.resolver_match
    route = f"/{match.route}" if match else "other"
    # The admin's hundreds of patterns would make thousands of series.
    series = "/admin/" if route.startswith("/admin/") else route
    metrics.REQUESTS.labels(series, method, status).inc()
    metrics.LATENCY.labels(series).observe(seconds)
    if status >= 400 or not route.startswith(_POLLED):
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1e3, 1)}
        level = logging.ERROR if status >= 500 else logging.INFO
        logger.log(level, "Answered a request.", extra={"fields": fields})
