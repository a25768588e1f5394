"""How an app's `tasks.py` gives the workers its kinds of job and its periodic duties."""

from collections.abc import Callable, Mapping

from django.db import close_old_connections

from workers import jobs
from workers.celery import app
from workers.models import Queue

SWEEP_SECONDS = 3
PRUNE_SECONDS = 600


def register(queue: Queue, handlers: Mapping[str, jobs.Handler]) -> None:
    """Runs those kinds of job, and sweeps their queue for jobs whose message never came."""
    jobs.HANDLERS.update(handlers)
    sweep = jobs.work.s(queue.value).set(queue=queue.value, expires=SWEEP_SECONDS * 10)
    app.add_periodic_task(SWEEP_SECONDS, sweep, name=f"sweep {queue}")


def every(seconds: int, *duties: Callable[[], None]) -> None:
    """Beat calls each duty that often. A call that no worker takes in that time is dropped."""
    for duty in duties:
        name = f"{duty.__module__}.{duty.__name__}"
        task = app.task(_with_good_connection(duty), name=name)
        app.add_periodic_task(seconds, task.s().set(expires=seconds), name=name)


def _with_good_connection(duty: Callable[[], None]) -> Callable[[], None]:
    def run() -> None:
        close_old_connections()
        duty()

    return run


every(PRUNE_SECONDS, jobs.prune)
