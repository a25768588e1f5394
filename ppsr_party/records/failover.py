"""Leaves a connection to PostgreSQL that has gone silent or read-only, as both do in a failover.

Its query raises OperationalError, like any other in an outage, and the next one connects anew.
"""

import os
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
# No row if the server does not know the backend. One that has been idle may still hold locks.
_IS_AT_WORK = """
    SELECT CASE WHEN state ^@ 'idle' AND state_change < now() - interval '1 second'
        THEN pg_terminate_backend(pid) IS NULL ELSE true END
    FROM pg_stat_get_activity(%s) WHERE backend_start = %s
"""


def watch(database: BaseDatabaseWrapper) -> None:
    """For a connection that has just been made."""
    own, parameters = database.connection, database.get_connection_params()
    backend = own.execute(_OWN_BACKEND).fetchone()
    # Behind a pooler the backend may change, so there only TCP can tell that a peer has gone.
    is_direct = backend[0] == own.info.backend_pid

    def is_lost() -> bool:
        return is_direct and not _may_be_at_work(parameters, backend)

    def on_read_only() -> None:
        database.close_at = 0

    _watch_waits(own, is_lost, on_read_only)


def _may_be_at_work(parameters: dict[str, Any], backend: tuple[Any, ...]) -> bool:
    """A server that cannot be asked may only be busy, and a long job must not end for that."""
    try:
        with psycopg.connect(**parameters, autocommit=True) as other:
            _watch_waits(other, is_lost=lambda: True, on_read_only=lambda: None)
            return other.execute(_IS_AT_WORK, backend).fetchall() == [(True,)]
    except psycopg.Error:
        return True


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
