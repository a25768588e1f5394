"""Each request gets an id, a place in the metrics and a log line in JSON.

A log cannot forget someone, so no text that a client sent may reach it. An exception's message
often quotes its input, as PostgreSQL's quote the row. So a line has the exception's type and
frames, and its message only if that is known to be harmless.
"""

import json
import logging
import os
import re
import secrets
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from http import HTTPMethod
from typing import Any

import psycopg
import redis
from django import db
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from prometheus_client import CollectorRegistry, Counter, Histogram

from ppsr_party.api import problems
from ppsr_party.records.queries import Busy
from workers import context

logger = logging.getLogger(__name__)


# A UUID, as proxies make them. Any other text might be somebody's name.
_GIVEN_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_POLLED = ("/health/", "/metrics")

REGISTRY = CollectorRegistry()
REQUESTS = Counter(
    "ppsr_requests", "Requests answered.", ["route", "method", "status"], registry=REGISTRY
)
LATENCY = Histogram(
    "ppsr_request_seconds",
    "Time taken to answer.",
    ["route"],
    buckets=(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=REGISTRY,
)


class MonitoringMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        given = request.META.get("HTTP_X_REQUEST_ID", "")
        request_id = given if _GIVEN_ID.fullmatch(given) else secrets.token_hex(16)
        token = context.log_fields.set({"request_id": request_id})
        try:
            started = time.perf_counter()
            response = self.get_response(request)
            _record(request, response.status_code, time.perf_counter() - started)
        finally:
            context.log_fields.reset(token)
        response["X-Request-ID"] = request_id
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """While the database is away or busy, pages outside the API get the API's answer too."""
        is_passing = isinstance(error, db.OperationalError | db.InterfaceError | Busy)
        problem = problems.handle_exception(error, None) if is_passing else None
        return None if problem is None else problems.readable(request, problem)


@cache
def _metrics(series: str, method: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(series, method, status), LATENCY.labels(series)


def _record(request: HttpRequest, status: int, seconds: float) -> None:
    method = request.method if request.method in HTTPMethod.__members__ else "other"
    match = request.resolver_match
    route = f"/{match.route}" if match else "other"
    # The admin's hundreds of patterns would make thousands of series.
    series = "/admin/" if route.startswith("/admin/") else route
    requests, latency = _metrics(series, method, status)
    requests.inc()
    latency.observe(seconds)
    if status >= 400 or not route.startswith(_POLLED):
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1e3, 1)}
        level = logging.ERROR if status >= 500 else logging.INFO
        if logger.isEnabledFor(level):
            # `log` would also walk the stack for a file and a line, which no line shows.
            record = logging.LogRecord(logger.name, level, "", 0, "Answered a request.", (), None)
            record.fields = fields
            logger.handle(record)


_OWN = ("federation", "osn_provider", "ppsr", "recommender", "workers")
# These never see a request or a row. The texts that other loggers fill in are left out.
_TRUSTED = (*_OWN, "celery.apps", "celery.beat", "celery.worker.consumer", "kombu")
# These come with the client's text already in them, or say nothing without it.
_REWORDED = {
    ("django.request", ""): "The request failed.",
    ("django.security", ""): "Refused a suspicious request.",
    ("uvicorn", "Invalid HTTP"): "Refused a request that is not valid HTTP.",
}
_LEFT_OUT = "..."


class JsonFormatter(logging.Formatter):
    """A record's `fields`, given in `extra`, become keys of the line."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": _message(record),
            **context.log_fields.get({}),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["errors"] = [
                {"error": _described(each), "frames": _frames(each)} for each in _chain(error)
            ]
        return json.dumps(line)


def _message(record: logging.LogRecord) -> str:
    if isinstance(record.msg, BaseException):
        return _described(record.msg)
    template, is_trusted = str(record.msg), record.name.startswith(_TRUSTED)
    for (logger, start), wording in _REWORDED.items():
        if record.name.startswith(logger) and template.startswith(start):
            return wording

    def shown(value: object) -> object:
        if isinstance(value, BaseException):
            return _described(value)
        return value if is_trusted or isinstance(value, int | float) else _LEFT_OUT

    if isinstance(record.args, Mapping):
        return template % {name: shown(value) for name, value in record.args.items()}
    return template % tuple(map(shown, record.args)) if record.args else template


def _described(error: BaseException) -> str:
    name = type(error).__name__
    if isinstance(error, db.Error) and error.__cause__:
        return _described(error.__cause__)
    match error:
        case psycopg.Error(sqlstate=str() as state):
            return f"{name}: SQLSTATE {state} {error.diag.constraint_name or ''}".rstrip()
        # These tell of a connection or a setting.
        case psycopg.OperationalError() | redis.ConnectionError() | ImproperlyConfigured():
            return f"{name}: {' '.join(str(error).split())}"
        case OSError(errno=int() as number):
            return f"{name}: {os.strerror(number)}"
    return name


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _frames(error: BaseException) -> list[str]:
    return [
        f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
