"""A party's own Redis server."""

from pathlib import Path

import redis

from ppsr_tools.stack import runtime
from ppsr_tools.stack.files import write_private
from ppsr_tools.stack.ports import LOOPBACK
from ppsr_tools.stack.program import Program


def redis_url(port: int, password: str) -> str:
    return f"redis://:{password}@{LOOPBACK}:{port}/0"


def configure(name: str, folder: Path, log: Path, port: int, password: str) -> Program:
    """Write the server's configuration into `folder`, and return the program that reads it."""
    # Nothing is saved: jobs are rows in PostgreSQL, and lost messages are sent again.
    settings = f'bind {LOOPBACK}\nport {port}\nrequirepass {password}\nsave ""\n'
    write_private(folder / "redis.conf", settings)

    def is_ready() -> bool:
        try:
            with redis.Redis.from_url(redis_url(port, password), socket_timeout=2) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False

    argv = [runtime.executable("redis-server"), "redis.conf"]
    return Program(name, argv, folder, log, is_ready=is_ready)
