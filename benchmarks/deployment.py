"""A running local stack, driven and measured from outside."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import psutil
import psycopg

from ppsr_party.home import generated_env_file
from ppsr_tools.stack import control
from ppsr_tools.stack.status import read_status

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Cost:
    """Of one exchange: the median wait, and the mean of the others."""

    seconds: float
    cpu_seconds: float
    traffic: float


@dataclass(frozen=True)
class Upload:
    cpu_seconds_each: float
    stored_bytes_each: float
    worker_bytes: int


@dataclass(frozen=True)
class Deployment:
    home: Path
    databases: dict[str, psycopg.Connection]
    api: httpx.Client

    def run(self, *arguments: object) -> str:
        argv, env = control.ppsr_command(self.home, *map(str, arguments))
        return subprocess.run(argv, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

    def load(self, folder: Path) -> None:
        self.run("load", folder / "recommender")
        self.run("provider", "load", folder / "provider")

    def rows(self, query: str, *values: Any, party: str = "recommender") -> list[tuple[Any, ...]]:
        cursor = self.databases[party].execute(query.encode(), values or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str, *values: Any, party: str = "recommender") -> Any:
        return self.rows(query, *values, party=party)[0][0]

    def processes(self, name: str = "") -> list[psutil.Process]:
        """The whole stack, or the processes of the recommender's program with that name."""
        status = read_status(self.home)
        programs = status["recommender" if name else "processes"]
        root = psutil.Process(
            (programs["processes"][name] if name else programs["supervisor"])["pid"]
        )
        return [root, *root.children(recursive=True)]

    def cpu_seconds(self) -> float:
        """Of both parties' web servers, workers, beat, Redis and PostgreSQL, ended ones too."""
        total = 0.0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    def wait_for_jobs(self) -> None:
        while self.value("SELECT count(*) FROM workers_job WHERE finished_at IS NULL"):
            time.sleep(POLL_SECONDS)

    def time_upload(self) -> Upload:
        """Of a new epoch. The first one's cost includes making both parties' keys."""
        cpu = self.cpu_seconds()
        self.start_epoch()
        self.wait_for_epoch()
        cpu = self.cpu_seconds() - cpu
        members = self.value("SELECT panel_size FROM recommender_epoch")
        size = self.value("SELECT pg_total_relation_size('osn_provider_member')", party="provider")
        peak = peak_bytes(self.processes("recommender-worker-exchange"))
        print(f"An epoch of {members:,}: {cpu:.1f} CPU s, {size / 1e6:.1f} MB at the provider,")
        print(f"  and at most {peak / 1e6:.0f} MB in a worker of the recommender", flush=True)
        return Upload(cpu / members, size / members, peak)

    def start_epoch(self) -> None:
        # Repeated runs ask about the same targets.
        limits = (
            "UPDATE osn_provider_partner SET target_budget = 10000, exchanges_per_target = 10000"
        )
        self.rows(limits, party="provider")
        self.run("new-epoch", "--no-wait")

    def wait_for_epoch(self) -> None:
        self.wait_for_jobs()
        ((state, refusal),) = self.rows("SELECT state, refusal FROM recommender_epoch")
        if state != "serving":
            raise RuntimeError(f"The epoch is {state}. {refusal}")

    def sign_up(self, users: Sequence[str]) -> float:
        """Forgets their lists, and starts their exchanges as a client app does. Returns when."""
        theirs = "FROM recommender_user WHERE external_id = ANY(%s)"
        self.rows(
            f"DELETE FROM recommender_exchange WHERE user_id IN (SELECT id {theirs})", list(users)
        )
        links = self.rows(f"SELECT external_id, social_id {theirs}", list(users))
        body = [{"user_id": user, "social_id": social_id} for user, social_id in links]
        sent_at = time.time()
        self.api.post("users", json=body).raise_for_status()
        return sent_at

    def social_lists(self, users: Sequence[str]) -> list[list[str]]:
        self.wait_for_jobs()
        exports = (self.api.get("users/export", params={"user_id": user}).json() for user in users)
        lists = [export["social_list"] for export in exports]
        if not all(lists):
            raise RuntimeError("An exchange gave no list.")
        return lists

    def time_exchanges(self, users: Sequence[str]) -> Cost:
        """One at a time, from sign-up to stored list."""
        logged = self.value("SELECT coalesce(max(id), 0) FROM ppsr_privacy_auditentry")
        cpu, waits = self.cpu_seconds(), []
        ended = "SELECT max(finished_at) FROM workers_job WHERE kind = 'exchange'"
        for user in users:
            sent_at = self.sign_up([user])
            self.wait_for_jobs()
            waits.append(self.value(ended).timestamp() - sent_at)
        cpu = self.cpu_seconds() - cpu
        self.social_lists(users)
        # A step that was asked for again is in the log again, and did travel again.
        sizes = "SELECT sum((details->'bytes')::bigint) FROM ppsr_privacy_auditentry WHERE id > %s"
        return Cost(median(waits), cpu / len(users), float(self.value(sizes, logged)) / len(users))


def peak_bytes(processes: list[psutil.Process]) -> int:
    """The most memory that any of these has held since it started."""
    peaks = [0]
    for process in processes:
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peaks += [1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")]
    return max(peaks)


def settings_of(home: Path, party: str) -> dict[str, str]:
    lines = generated_env_file(home, party).read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if not line.startswith("#"))


@contextmanager
def deployed(home: Path, *more_parties: str) -> Iterator[Deployment]:
    def connect(party: str) -> psycopg.Connection:
        return psycopg.connect(settings_of(home, party)["DATABASE_URL"], autocommit=True)

    with control.running_stack(home) as status:
        shop = status["recommender"]
        headers = {"Authorization": f"Bearer {shop['api_key']}"}
        with (
            ExitStack() as connections,
            httpx.Client(
                base_url=f"{shop['url']}/api/v1/", headers=headers, timeout=120, trust_env=False
            ) as api,
        ):
            parties = dict.fromkeys(["recommender", "provider", *more_parties])
            databases = {party: connections.enter_context(connect(party)) for party in parties}
            yield Deployment(home.resolve(), databases, api)
