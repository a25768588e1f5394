"""The programs that run a party's own code: its web server, workers and beat."""

from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from ppsr_tools.stack.environment import party_environment
from ppsr_tools.stack.files import log_file
from ppsr_tools.stack.parties import Party
from ppsr_tools.stack.ports import LOOPBACK
from ppsr_tools.stack.program import Program, python_module

CELERY = python_module("celery", "--app=workers.celery", "--quiet")
# The schedule is a fixed tick, so it needs no state file for a crash to damage.
SCHEDULER = "--scheduler=celery.beat:Scheduler"


def application_programs(home: Path, party: Party, web_port: int) -> list[Program]:
    folder = home / party.name
    env = party_environment(home, party)

    def web() -> Program:
        name = f"{party.name}-web"
        argv = python_module(
            "gunicorn",
            "--config=python:ppsr_site.gunicorn_config",
            f"--bind={LOOPBACK}:{web_port}",
            *(["--workers=1"] if party.is_compact else []),
        )
        is_ready = partial(_answers_ready, web_port, folder)
        counts = {"PROMETHEUS_MULTIPROC_DIR": str(folder / "metrics")}
        return Program(name, argv, folder, log_file(home, name), env | counts, is_ready=is_ready)

    def worker(label: str, queues: list[str], *options: str) -> Program:
        name = f"{party.name}-{label}"
        ready_file = folder / f"{label}.ready"
        argv = [
            *CELERY,
            "worker",
            f"--queues={','.join(queues)}",
            f"--hostname={label}@{party.name}",
            "--pool=prefork",
            f"--concurrency={sum(party.queues[queue] for queue in queues)}",
            "--include=ppsr_tools.stack.worker_ready",
            "--without-mingle",
            "--without-gossip",
            "--without-heartbeat",
            *options,
        ]
        return Program(
            name,
            argv,
            folder,
            log_file(home, name),
            env | {"PPSR_READY_FILE": str(ready_file)},
            is_ready=ready_file.exists,
            stale_files=(ready_file,),
        )

    def beat() -> Program:
        name = f"{party.name}-beat"
        argv = [*CELERY, "beat", SCHEDULER]
        return Program(name, argv, folder, log_file(home, name), env)

    if party.is_compact:
        return [web(), worker("worker", [*party.queues], "--beat", SCHEDULER)]
    return [web(), *(worker(f"worker-{queue}", [queue]) for queue in party.queues), beat()]


def _answers_ready(port: int, folder: Path) -> bool:
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", "/health/ready")
            return connection.getresponse().status == 200 and _listens_from(port, folder)
    except (OSError, HTTPException, psutil.Error):
        return False


def _listens_from(port: int, folder: Path) -> bool:
    """Another home's server may have taken the port, and would answer just as ours does."""
    return any(
        Path(psutil.Process(each.pid).cwd()) == folder
        for each in psutil.net_connections("tcp4")
        if each.pid and each.status == psutil.CONN_LISTEN and each.laddr == (LOOPBACK, port)
    )
