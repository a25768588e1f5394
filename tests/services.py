"""A throwaway PostgreSQL and Redis for the tests, started by the local stack's own code."""

import secrets
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ppsr_site.stack import broker, ports, postgres, runtime


@dataclass(frozen=True)
class Services:
    database_url: str
    redis_url: str


@contextmanager
def running_services():
    """Yield the servers' addresses. The database role may create databases."""
    runtime.ensure_installed()
    password = secrets.token_hex(16)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ppsr-services-")))

        def start(program):
            process = cleanup.enter_context(program.spawn())
            cleanup.callback(process.send_signal, program.stop_signal)
            program.wait_until_ready(process)

        redis_port = ports.free_port()
        start(broker.configure("redis", folder, folder / "redis.log", redis_port, password))

        cluster = postgres.Cluster(
            folder / "postgres", folder / "postgres.log", ports.free_port(), password, durable=False
        )
        cluster.create_if_missing()
        start(cluster.program())
        cluster.ensure_database("ppsr", password, may_create=True)

        yield Services(
            postgres.database_url(cluster.port, "ppsr", password),
            broker.redis_url(redis_port, password),
        )
