"""Celery tasks and beat's schedule. Each party's workers import that party's module alone."""

from collections.abc import Callable, Mapping

from django.db import close_old_connections

from ppsr_api import retention
from ppsr_privacy import audit_log, keyring
from workers import jobs, runner
from workers.celery import app

SWEEP_SECONDS = 3


def serve(handlers: Mapping[str, runner.Handler], queues: list[str]) -> None:
    """Runs those kinds of job, and sweeps the queues for jobs whose message never came."""

    @app.task(name=jobs.WORK_TASK, shared=False)
    def work(queue: str) -> None:
        close_old_connections()
        runner.run_next(queue, handlers)

    for queue in queues:
        sweep = work.s(queue).set(queue=queue, expires=SWEEP_SECONDS * 10)
        app.add_periodic_task(SWEEP_SECONDS, sweep, name=f"sweep {queue}")


def prune(*own: Callable[[], None]) -> None:
    """Prunes what every party has, and this party's own."""
    for function in (*own, jobs.prune, retention.prune, keyring.prune, audit_log.prune):
        every(600, function)


def every(seconds: int, function: Callable[[], None]) -> None:
    @app.task(name=f"{function.__module__}.{function.__name__}", shared=False)
    def periodic() -> None:
        close_old_connections()
        function()

    app.add_periodic_task(seconds, periodic.s().set(expires=seconds), name=periodic.name)
