"""Lose a web server, a worker in mid-training and then the primary database, under traffic.

    sudo .venv/bin/python benchmarks/failover.py [--seconds 10]

Every host is a network namespace of its own, and none is connected to this machine's network.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from itertools import count, pairwise
from pathlib import Path

import httpx
from failover_hosts import BALANCER, Site, kill

from ppsr_tools.demo.client import DATA
from ppsr_tools.stack.program import comes_true

WRITERS = 4
# Shorter than the server's own deadlines, so that clients do abandon writes.
WRITER_SECONDS = 1.0
_INSIDE = "FAILOVER_HAS_ITS_NETWORK"
_TRAINING = "SELECT attempts, state FROM workers_job WHERE kind = 'train' ORDER BY id DESC LIMIT 1"


class Traffic:
    """A client that asks for lists, and others that each write one row after another."""

    def __init__(self, key: str) -> None:
        self.headers, self.is_over = {"Authorization": f"Bearer {key}"}, threading.Event()
        self.listed_at: list[float] = []
        self.written_at: list[float] = []
        self.acknowledged: set[str] = set()
        # Those that failed, and were still missing once their client's next write was stored.
        self.given_up: set[str] = set()
        self.threads = [threading.Thread(target=self._ask)]
        self.threads += [threading.Thread(target=self._write, args=[n]) for n in range(WRITERS)]

    def __enter__(self) -> "Traffic":
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_over.set()
        for thread in self.threads:
            thread.join()

    def _client(self, timeout: float) -> httpx.Client:
        url = f"{BALANCER}/api/v1/"
        return httpx.Client(base_url=url, headers=self.headers, timeout=timeout, trust_env=False)

    def _ask(self) -> None:
        with self._client(timeout=5) as client:
            while not self.is_over.wait(0.05):
                with suppress(httpx.HTTPError):
                    client.get("recommendations?user_id=reader-002").raise_for_status()
                    self.listed_at.append(time.monotonic())

    def _write(self, writer: int) -> None:
        unsettled: list[str] = []
        with self._client(WRITER_SECONDS) as client:
            for number in count():
                if self.is_over.wait(0.1):
                    return
                user_id = f"writer-{writer}-{number}"
                row = {"user_id": user_id, "item_id": "book-001", "type": "view"}
                try:
                    client.post("feedback", json=[row]).raise_for_status()
                except httpx.HTTPError:
                    unsettled.append(user_id)
                    continue
                self.acknowledged.add(user_id)
                self.written_at.append(time.monotonic())
                with suppress(httpx.HTTPError):
                    while unsettled:
                        stored = client.get("users", params={"user_id": unsettled[-1]})
                        if not stored.raise_for_status().json()["results"]:
                            self.given_up.add(unsettled[-1])
                        unsettled.pop()

    def report(self, loss: str, since: float, seconds: float) -> None:
        """Waits until both have worked after that moment, and then so much longer."""
        began = time.monotonic()
        assert comes_true(lambda: min(self.listed_at[-1], self.written_at[-1]) > began + seconds)
        lists, writes = (
            max(b - a for a, b in pairwise([since, *(each for each in times if each > since)]))
            for times in (self.listed_at, self.written_at)
        )
        print(f"{loss}: the longest gap was {lists:.1f} s in lists and {writes:.1f} s in writes")


def measure(site: Site, seconds: float) -> None:
    site.start_databases()
    site.start_redis()
    site.ppsr("migrate")
    site.ppsr("load", DATA / "recommender")
    key = site.ppsr("create-key", "traffic", "--scopes", "read", "write").strip()
    first, second = site.apps
    worker = site.start_worker(first)
    site.start_beat()
    web, _ = site.start_web(first), site.start_web(second)
    site.start_balancer()
    with Traffic(key) as traffic:
        assert comes_true(lambda: traffic.listed_at and traffic.written_at)
        lost_at = time.monotonic()
        kill(web)
        traffic.report("A web server", lost_at, seconds)

        site.ppsr("shell", "-c", "from recommender.training import schedule; schedule.train_now()")
        assert comes_true(lambda: site.sql(site.primary, _TRAINING) == [(1, "running")])
        lost_at = time.monotonic()
        kill(worker)
        site.start_worker(second)
        traffic.report("A worker", lost_at, seconds)

        lost_at = time.monotonic()
        site.primary.unplug()
        site.sql(site.standby, "SELECT pg_promote()")
        traffic.report("The primary", lost_at, seconds)
        assert comes_true(lambda: site.sql(site.standby, _TRAINING)[0][1] == "done")
    print(f"The training ended at attempt {site.sql(site.standby, _TRAINING)[0][0]}")

    written = """
        SELECT external_id FROM recommender_user AS person
        JOIN recommender_feedback ON user_id = person.id WHERE external_id ^@ 'writer-'
    """
    stored = {user_id for (user_id,) in site.sql(site.standby, written)}
    lost, late = traffic.acknowledged - stored, traffic.given_up & stored
    print(f"Of {len(traffic.acknowledged):,} acknowledged writes, {len(lost)} were lost")
    print(f"Of {len(traffic.given_up):,} that failed and were missing, {len(late)} were made later")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=10, help="of traffic after each loss")
    seconds = parser.parse_args().seconds
    if _INSIDE not in os.environ:
        argv = ["unshare", "--net", sys.executable, *sys.argv]
        os.execvpe(argv[0], argv, os.environ | {_INSIDE: "yes"})
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ppsr-failover-")))
        measure(Site(folder, cleanup), seconds)


if __name__ == "__main__":
    main()
