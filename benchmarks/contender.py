"""One checkout of PPSR, running a stack of its own on synthetic.py's data."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
from deployment import settings_of
from traffic import Server

from ppsr_tools.stack.processes import running_table

# Nine users in ten get a stored social list, as they would have from earlier exchanges. The
# rows go through JSON, which leaves out the columns that another checkout lacks.
_LINK = """
    UPDATE recommender_user SET social_id = 'linked-' || id WHERE id % 10 > 0 AND social_id = '';
    INSERT INTO recommender_exchange
    SELECT exchange.* FROM recommender_user AS person, jsonb_populate_record(
        NULL::recommender_exchange, jsonb_build_object(
            'id', gen_random_uuid(), 'user_id', person.id, 'social_id', person.social_id,
            'restarts', 0, 'refusal', '', 'refusal_detail', '', 'created_at', now(),
            'expires_at', now() + interval '90 days',
            'items', (SELECT ARRAY(SELECT id FROM recommender_item ORDER BY id LIMIT 2000))
                [person.id % 1900 + 1 : person.id % 1900 + 100]
        )
    ) AS exchange WHERE person.social_id <> '' ON CONFLICT DO NOTHING;
    ANALYZE recommender_user, recommender_exchange
"""


@dataclass
class Contender:
    name: str
    checkout: Path
    home: Path

    def start(self, *arguments: object) -> subprocess.Popen[str]:
        argv = [self.checkout / "run", *map(str, arguments)]
        env = os.environ | {"PPSR_HOME": str(self.home)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(argv, env=env, text=True, **pipes)

    def run(self, *arguments: object) -> str:
        output, errors = (process := self.start(*arguments)).communicate()
        if process.returncode:
            raise RuntimeError(f"{self.name}: {arguments[0]} failed. {errors}")
        return output

    def seconds(self, *arguments: object) -> float:
        start = time.perf_counter()
        self.run(*arguments)
        return time.perf_counter() - start

    def connect(self) -> psycopg.Connection[Any]:
        url = settings_of(self.home, "recommender")["DATABASE_URL"]
        return psycopg.connect(url, autocommit=True)

    def sql(self, query: str) -> list[tuple[Any, ...]]:
        with self.connect() as connection:
            cursor = connection.execute(query.encode())
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def running(self) -> Iterator[None]:
        """Without its provider, which no request waits for. A stack that was up stays up."""
        was_up = running_table(self.home.resolve())
        try:
            self.run("up", "--detach")
            self.run("stop", "provider")
            self.status = json.loads(self.run("status", "--json"))["recommender"]
            self.server = Server(urlsplit(self.status["url"]).port, self.status["api_key"])
            self.sql("UPDATE ppsr_api_apikey SET requests_per_minute = 1000000")
            self.sql("DELETE FROM recommender_provider")
            self.sql("UPDATE recommender_schedule SET enabled = false")
            yield
        finally:
            if not was_up:
                self.run("down")

    def link_users(self) -> None:
        self.sql(_LINK)
