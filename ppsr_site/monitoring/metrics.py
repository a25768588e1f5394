"""Prometheus metrics: the requests that this server has answered, and the party's state.

An app adds to the state with a module `metrics`, whose `collect` reads it from the database.
"""

import os
from collections.abc import Iterator
from importlib import import_module

from django.apps import apps
from django.http import HttpResponse
from django.utils.module_loading import module_has_submodule
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, exposition
from prometheus_client.multiprocess import MultiProcessCollector
from rest_framework.request import Request
from rest_framework.views import APIView

from ppsr_party.api.models import Scope

_requests = CollectorRegistry()
REQUESTS = Counter(
    "ppsr_requests", "Requests answered.", ["route", "method", "status"], registry=_requests
)
LATENCY = Histogram(
    "ppsr_request_seconds",
    "Time taken to answer.",
    ["route"],
    buckets=(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=_requests,
)


class Everything:
    def collect(self) -> Iterator[Metric]:
        # Under gunicorn, each process counts in a file of its own.
        is_shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        yield from (MultiProcessCollector(None) if is_shared else _requests).collect()
        for app in apps.get_app_configs():
            if module_has_submodule(app.module, "metrics"):
                yield from import_module(f"{app.name}.metrics").collect()


class MetricsView(APIView):
    scopes = (Scope.METRICS, Scope.READ)
    schema = None

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple:
        """Scrapers ask for text, which the API's renderer would refuse."""
        return super().perform_content_negotiation(request, force=True)

    def get(self, request: Request) -> HttpResponse:
        encode, content_type = exposition.choose_encoder(request.headers.get("Accept", ""))
        return HttpResponse(encode(Everything()), content_type=content_type)
