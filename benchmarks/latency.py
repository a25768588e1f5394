"""Time recommendations beside a bare authenticated view, on one gunicorn server.

    python benchmarks/latency.py [--scale 10] [--busy]

Starts a stack of its own on synthetic.py's data, trains, and runs the exchanges of the users that
it asks for, who all have feedback. For latency, one client asks the two routes in turn. For
requests per second, eight ask one route. The exit status is 1 if the idle ratio misses its target.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import synthetic
from deployment import Deployment, deployed
from rich.console import Console
from rich.table import Table

from ppsr_tools.stack import control
from ppsr_tools.stack.application import application_programs
from ppsr_tools.stack.parties import RECOMMENDER
from ppsr_tools.stack.services import LOOPBACK, free_port

ROUTES = ("bare", "recommendations")
CLIENTS = 8
EXCHANGES_SECONDS = 1800


@dataclass(frozen=True)
class Server:
    port: int
    key: str

    def connect(self) -> closing[HTTPConnection]:
        # The standard library's client adds the least time of its own, which would flatter a ratio.
        return closing(HTTPConnection(LOOPBACK, self.port))

    def call(self, connection: HTTPConnection, route: str, body: Any = None) -> bytes:
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        connection.request(method, f"/api/v1/{route}", content, {"Authorization": self.key})
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{route} answered {response.status}: {response.read()!r}")
        return response.read()

    def milliseconds(self, routes: tuple[str, ...], users: list[str]) -> np.ndarray:
        """A row for each user and a column for each route."""
        times = np.zeros((len(users), len(routes)))
        with self.connect() as connection:
            for row, column in np.ndindex(times.shape):
                start = time.perf_counter()
                self.call(connection, f"{routes[column]}?user_id={users[row]}")
                times[row, column] = 1000 * (time.perf_counter() - start)
        return times

    def per_second(self, route: str, users: list[str]) -> float:
        shares = [users[client::CLIENTS] for client in range(CLIENTS)]
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(self.milliseconds, [(route,)] * CLIENTS, shares))
        return len(users) / (time.perf_counter() - start)


def prepare(stack: Deployment, data: synthetic.Data) -> None:
    if not (stack.home / "prepared").exists():
        synthetic.write(data, stack.home / "synthetic")
        stack.load(stack.home / "synthetic")
        stack.run("train")
        (stack.home / "prepared").touch()
    # A run with --busy leaves its backlog and its training in a kept home.
    stack.run("stop", "recommender")
    stack.rows("DELETE FROM recommender_exchange WHERE items IS NULL")
    stack.rows("DELETE FROM workers_job WHERE finished_at IS NULL")
    stack.run("start", "recommender")


def await_exchanges(server: Server, users: list[str]) -> None:
    """Asking for a list starts a linked user's exchange."""
    deadline = time.monotonic() + EXCHANGES_SECONDS

    def is_settled(user: str) -> bool:
        with server.connect() as connection:
            answer = json.loads(server.call(connection, f"recommendations?user_id={user}"))
        return answer["social"] in ("ready", "not_linked")

    waiting = set(users)
    while waiting := {user for user in waiting if not is_settled(user)}:
        if time.monotonic() > deadline:
            sys.exit(f"{len(waiting)} exchanges gave no list.")
        time.sleep(5)


@contextmanager
def serving(stack: Deployment) -> Iterator[Server]:
    """The stack's own web server again, on another port and with the bare route."""
    key = stack.run("create-key", "latency", "--scopes", "read", "write").strip()
    port = free_port()
    web = application_programs(stack.home, RECOMMENDER, port)[0]
    entry = [f"--pythonpath={Path(__file__).resolve().parent}", "latency_site:application"]
    web = replace(web, argv=web.argv + entry)
    with web.spawn() as process:
        try:
            web.wait_until_ready(process)
            yield Server(port, f"Bearer {key}")
        finally:
            process.terminate()


@contextmanager
def busy(home: Path, server: Server, data: synthetic.Data) -> Iterator[None]:
    """A training, over a backlog of the linked users' exchanges."""
    pairs = zip(
        synthetic.ids("user", data.linked), synthetic.ids("social", data.linked), strict=True
    )
    links = [{"user_id": user, "social_id": social_id} for user, social_id in pairs]
    with server.connect() as connection:
        server.call(connection, "users", links[:10_000])
    argv, env = control.ppsr_command(home, "train")
    with subprocess.Popen(argv, env=env, stderr=subprocess.DEVNULL) as training:
        try:
            time.sleep(5)  # for the workers to start
            yield
            if training.poll() is not None:
                print("Training ended before the busy figures were taken in full.", file=sys.stderr)
        finally:
            training.terminate()


def measure(server: Server, users: list[str], state: str, table: Table) -> float:
    times = server.milliseconds(ROUTES, users)
    medians, tails = np.percentile(times, [50, 99], axis=0)
    for route, median, tail in zip(ROUTES, medians, tails, strict=True):
        figures = median, median / medians[0], tail
        rate = server.per_second(route, users)
        table.add_row(state, route, *(f"{each:.2f}" for each in figures), f"{rate:,.0f}")
    return medians[1] / medians[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=1, help="of the data (default: 1)")
    parser.add_argument("--users", type=int, default=100, help="to ask for (default: 100)")
    parser.add_argument("--requests", type=int, default=2000, help="for a figure (default: 2000)")
    parser.add_argument("--busy", action="store_true", help="also during training and exchanges")
    parser.add_argument("--home", type=Path, help="keep the stack's data here for the next run")
    arguments = parser.parse_args()

    data, random = synthetic.generate(arguments.scale), np.random.default_rng(0)
    chosen = random.choice(np.unique(data.feedback["user"]), arguments.users, replace=False)
    users = list(synthetic.ids("user", random.choice(chosen, arguments.requests)))
    table = Table("Workers", "Route", "Median, ms", "Ratio", "p99, ms", "Requests/s")
    with ExitStack() as cleanup:
        home = Path(arguments.home or cleanup.enter_context(tempfile.TemporaryDirectory()))
        stack = cleanup.enter_context(deployed(home))
        prepare(stack, data)
        server = cleanup.enter_context(serving(stack))
        await_exchanges(server, users)
        server.per_second(ROUTES[1], users[:200])  # Each process loads the model.
        ratio = measure(server, users, "idle", table)
        if arguments.busy:
            with busy(stack.home, server, data):
                measure(server, users, "busy", table)
    target = 3 if arguments.scale < 10 else 5
    Console().print(table, f"The idle ratio is {ratio:.2f}, and its target at most {target}.")
    return int(ratio > target)


if __name__ == "__main__":
    sys.exit(main())
