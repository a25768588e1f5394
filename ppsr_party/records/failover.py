"""Leaves a connection to PostgreSQL that has gone silent or read-only, as both do in a failover.

Its query raises OperationalError, like any other in an outage, and the next one connects anew.
"""

import os
import selectors
import socket
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import psycopg
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.errors import ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus

# After so long without a byte, another connection asks whether the server is still at work.
SILENCE_SECONDS = 2.0

# psycopg's steps of one exchange. Each names what to wait for, and is sent what became ready.
Steps = Generator[Any, Any, Any]

_OWN_BACKEND = "SELECT pid, backend_start FROM pg_stat_get_activity(pg_backend_pid())"
_BACKEND = "FROM pg_stat_get_activity(%s) WHERE backend_start = %s"
# It gives no row if the server does not know the backend, as a new primary does not.
_HAS_ANSWERED = f"SELECT state ^@ 'idle' AND state_change < now() - interval '1 second' {_BACKEND}"
_END = f"SELECT pg_terminate_backend(pid) {_BACKEND}"


def watch(database: BaseDatabaseWrapper) -> None:
    """For a connection that has just been made."""
    own, parameters = database.connection, database.get_connection_params()
    pid, started = backend = own.execute(_OWN_BACKEND).fetchone()
    # Behind a pooler the backend may change, and under another role it cannot be looked up. There
    # only TCP can tell that the peer has gone.
    can_be_found = pid == own.info.backend_pid and started is not None

    def on_read_only() -> None:
        database.close_at = 0

    _watch_waits(own, lambda: can_be_found and _is_lost(own, parameters, backend), on_read_only)


def _is_lost(
    own: psycopg.Connection[Any], parameters: dict[str, Any], backend: tuple[Any, ...]
) -> bool:
    """A server that cannot be asked may only be busy, and a long job must not end for that."""
    try:
        with psycopg.connect(**parameters, autocommit=True) as other:
            _watch_waits(other, is_lost=lambda: True, on_read_only=lambda: None)
            is_at_work = other.execute(_HAS_ANSWERED, backend).fetchall() not in ([], [(True,)])
            # The answer may have come while this process was paused, or was asking.
            if is_at_work or _is_readable(own):
                return False
            # The backend may hold locks.
            other.execute(_END, backend)
            return True
    except psycopg.Error:
        return False


def _is_readable(connection: psycopg.Connection[Any]) -> bool:
    with selectors.DefaultSelector() as ready:
        ready.register(connection, selectors.EVENT_READ)
        return bool(ready.select(timeout=0))


def _watch_waits(
    connection: psycopg.Connection[Any],
    is_lost: Callable[[], bool],
    on_read_only: Callable[[], None],
) -> None:
    def watched(steps: Steps) -> Steps:
        try:
            wanted, heard_at = next(steps), time.monotonic()
            while True:
                # psycopg also comes back ten times a second with nothing.
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() > heard_at + SILENCE_SECONDS:
                    is_asking = connection.info.transaction_status == TransactionStatus.ACTIVE
                    if is_asking and is_lost():
                        _cut(connection)
                    heard_at = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value
        except ReadOnlySqlTransaction as error:
            on_read_only()
            raise psycopg.OperationalError("The database is read-only.") from error

    wait = connection.wait
    vars(connection)["wait"] = lambda steps, *more, **named: wait(watched(steps), *more, **named)


def _cut(connection: psycopg.Connection[Any]) -> None:
    """libpq then finds the socket at its end, and fails as if the server had closed it."""
    with socket.socket(fileno=os.dup(connection.fileno())) as same, suppress(OSError):
        same.shutdown(socket.SHUT_RDWR)
