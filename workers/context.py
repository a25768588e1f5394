"""Which request and job a thread is working for, so that its log lines can say so."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[dict[str, str]] = ContextVar("context")


@contextmanager
def working_for(**fields: str) -> Iterator[None]:
    token = _current.set({name: value for name, value in fields.items() if value})
    try:
        yield
    finally:
        _current.reset(token)


def current() -> dict[str, str]:
    return _current.get({})


def request_id() -> str:
    return current().get("request_id", "")
