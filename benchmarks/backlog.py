"""How much faster two workers finish a backlog of exchanges than one.

    python benchmarks/backlog.py

The provider's replies to one exchange are recorded and then replayed, so that only the
recommender's workers use the cores. Also shows that a sign-up overtakes a backlog and a training.
The exit status is 1 if the speed-up is under the target.
"""

import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import synthetic
from deployment import Deployment, deployed

from ppsr_tools.stack import control
from ppsr_tools.stack.application import application_programs
from ppsr_tools.stack.parties import RECOMMENDER
from ppsr_tools.stack.services import LOOPBACK

TARGET = 1.7
BACKLOG = 40


def replayer(provider_url: str) -> ThreadingHTTPServer:
    replies: dict[str, bytes] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            step = self.path.split("/")[3] + "ranking" * self.path.endswith("ranking")
            if step not in replies:
                headers = {"Authorization": self.headers["Authorization"]}
                url = provider_url + self.path
                reply = httpx.put(url, content=body, headers=headers, timeout=30, trust_env=False)
                replies[step] = reply.raise_for_status().content
            self.send_response(200)
            self.send_header("Content-Length", str(len(replies[step])))
            self.end_headers()
            self.wfile.write(replies[step])

        def log_message(self, *arguments: object) -> None:
            pass

    server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def seconds_for(stack: Deployment, users: list[str], workers: int) -> float:
    """With that many separate workers of one process, which share only PostgreSQL and Redis."""
    web, worker, *_ = application_programs(stack.home, RECOMMENDER, stack.api.base_url.port or 0)
    argvs = ([*worker.argv, "--concurrency=1", f"--hostname=w{n}"] for n in range(workers))
    with ExitStack() as cleanup:
        for program in (web, *(replace(worker, argv=argv) for argv in argvs)):
            process = cleanup.enter_context(program.spawn())
            cleanup.callback(process.terminate)
            program.wait_until_ready(process)
        stack.sign_up(users[:6])
        stack.wait_for_jobs()
        start = time.perf_counter()
        stack.sign_up(users)
        stack.wait_for_jobs()
        seconds = time.perf_counter() - start
        stack.social_lists(users)
    return seconds


def show_overtaking(stack: Deployment, users: list[str]) -> None:
    newcomer, *backlog = users
    training = threading.Thread(target=stack.run, args=["train"])
    training.start()
    while not stack.rows("SELECT 1 FROM workers_job WHERE kind = 'train' AND state = 'running'"):
        time.sleep(0.1)
    stack.sign_up(backlog)
    start = time.perf_counter()
    stack.sign_up([newcomer])
    while (
        stack.api.get("recommendations", params={"user_id": newcomer}).json()["social"] != "ready"
    ):
        time.sleep(0.1)
    seconds = time.perf_counter() - start
    left = dict(
        stack.rows("SELECT kind, count(*) FROM workers_job WHERE finished_at IS NULL GROUP BY 1")
    )
    print(f"A sign-up had its list after {seconds:.1f} s. Jobs still unfinished then: {left}")
    training.join()


def main() -> None:
    data = synthetic.generate(0.2)
    users = list(synthetic.ids("user", data.linked[:BACKLOG]))
    with tempfile.TemporaryDirectory() as home, deployed(Path(home)) as stack:
        synthetic.write(data, stack.home / "data")
        stack.load(stack.home / "data")
        stack.new_epoch()
        server = replayer(stack.value("SELECT url FROM recommender_provider"))
        stack.rows(
            "UPDATE recommender_provider SET url = %s", f"http://{LOOPBACK}:{server.server_port}"
        )
        stack.time_exchanges(users[:1])
        control.stop_party(stack.home, "provider")
        show_overtaking(stack, users)
        control.stop_party(stack.home, "recommender")
        one, two = (seconds_for(stack, users, workers) for workers in (1, 2))
    print(f"{BACKLOG} exchanges: {one:.1f} s with one worker, {two:.1f} s with two.")
    print(f"Speed-up: {one / two:.2f} (at least {TARGET})")
    sys.exit(one / two < TARGET)


if __name__ == "__main__":
    main()
