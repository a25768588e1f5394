"""The programs that run a party's own code: its web server, workers and beat."""

from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from ppsr_site.stack.environment import party_environment
from ppsr_site.stack.files import log_file
from ppsr_site.stack.parties import Party
from ppsr_site.stack.ports import LOOPBACK
from ppsr_site.stack.program import Program, python_module

CELERY = python_module("celery", "--app=workers.celery")


def application_programs(home: Path, party: Party, web_port: int) -> list[Program]:
    folder = home / party.name
    env = party_environment(home, party)

    def web() -> Program:
        name = f"{party.name}-web"
        argv = python_module(
            "gunicorn",
            "--config=python:ppsr_site.stack.gunicorn_config",
            f"--bind={LOOPBACK}:{web_port}",
            "ppsr_site.wsgi:application",
        )
        is_ready = partial(_answers_ready, web_port)
        return Program(name, argv, folder, log_file(home, name), env, is_ready=is_ready)

    def worker(queue: str, concurrency: int) -> Program:
        name = f"{party.name}-worker-{queue}"
        ready_file = folder / f"worker-{queue}.ready"
        argv = [
            *CELERY,
            "worker",
            f"--queues={queue}",
            f"--hostname={queue}@{party.name}",
            "--pool=prefork",
            f"--concurrency={concurrency}",
            "--include=ppsr_site.stack.worker_ready",
            "--loglevel=INFO",
            "--without-mingle",
            "--without-gossip",
            "--without-heartbeat",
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
        # The schedule is a fixed tick, so it needs no state file for a crash to damage.
        argv = [*CELERY, "beat", "--scheduler=celery.beat:Scheduler", "--loglevel=WARNING"]
        return Program(name, argv, folder, log_file(home, name), env)

    return [web(), *(worker(*queue) for queue in party.queues.items()), beat()]


def _answers_ready(port: int) -> bool:
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", "/health/ready")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
