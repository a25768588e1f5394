"""Log lines as JSON. A log cannot forget someone, so no text that a client sent may reach it.

An exception's message often quotes its input, as PostgreSQL's quote the row. So a line has the
exception's type and frames, and its message only if that is known to be harmless.
"""

import json
import logging
import os
import traceback
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import psycopg
import redis
from django import db
from django.core.exceptions import ImproperlyConfigured

from workers import context

_OWN = ("federation", "osn_provider", "ppsr", "recommender", "workers")
# These never see a request or a row. The texts that other loggers fill in are left out.
_TRUSTED = (*_OWN, "celery.apps", "celery.beat", "celery.worker.consumer", "kombu")
# These come with the client's text already in them, or say nothing without it.
_REWORDED = {
    ("django.request", ""): "The request failed.",
    ("django.security", ""): "Refused a suspicious request.",
    ("gunicorn", "Invalid request"): "Refused a request that is not valid HTTP.",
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
            **context.current(),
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
