"""Which request and job a thread is working for, so that its log lines can say so."""

from contextvars import ContextVar

log_fields: ContextVar[dict[str, str]] = ContextVar("log_fields")


def request_id() -> str:
    return log_fields.get({}).get("request_id", "")
