"""What the apps do with jobs: queue them, wait for them and retry them."""

import logging
import time
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models.functions import Now
from kombu.exceptions import OperationalError as BrokerError

from workers.celery import app
from workers.models import Job, Priority, Queue

logger = logging.getLogger(__name__)

WORK_TASK = "workers.work"
WAKE_EXPIRY_SECONDS = 60
# A request may be waiting on a wake, so a Redis that has stopped answering must not hold it up.
_IMPATIENT = {"max_retries": 0, "socket_connect_timeout": 0.5, "socket_timeout": 0.5}


def enqueue(
    kind: str, *, queue: Queue, priority: Priority = Priority.USER_WAITING, **arguments: Any
) -> Job:
    return enqueue_many(kind, [arguments], queue=queue, priority=priority)[0]


def enqueue_many(
    kind: str, arguments: Sequence[dict[str, Any]], *, queue: Queue, priority: Priority
) -> list[Job]:
    """The jobs exist only if the caller's transaction commits."""
    jobs = [Job(kind=kind, arguments=each, queue=queue, priority=priority) for each in arguments]
    if jobs:
        Job.objects.bulk_create(jobs, batch_size=5000)
        transaction.on_commit(partial(wake, queue))
    return jobs


def wake(queue: str) -> None:
    """Asks one worker to look for a job. A lost message costs only the wait for beat's sweep."""
    try:
        with app.connection_for_write(transport_options=_IMPATIENT) as broker:
            app.send_task(
                WORK_TASK,
                [queue],
                queue=queue,
                expires=WAKE_EXPIRY_SECONDS,
                ignore_result=True,
                connection=broker,
                retry=False,
            )
    except BrokerError:
        logger.warning("Redis is unreachable; queued jobs start when it is back.")


def wait(job_id: int, *, seconds: float) -> Job:
    """The job, as soon as it has finished or else after that many seconds."""
    deadline = time.monotonic() + seconds
    with connection.cursor() as cursor:
        cursor.execute(f"LISTEN {channel(job_id)}")
        try:
            while True:
                job = Job.objects.get(pk=job_id)
                left = deadline - time.monotonic()
                if job.finished_at or left <= 0:
                    return job
                list(connection.connection.notifies(timeout=min(left, 1), stop_after=1))
        finally:
            cursor.execute(f"UNLISTEN {channel(job_id)}")


def channel(job_id: int) -> str:
    return f"job_{job_id:d}"


def retry(job: Job) -> bool:
    """Queues a failed job again. False if it had not failed."""
    failed = Job.objects.filter(pk=job.pk, state=Job.State.FAILED)
    fresh = {"error": "", "crashes": 0, "stage": "", "progress": 0, "finished_at": None}
    if retried := failed.update(state=Job.State.QUEUED, due_at=Now(), **fresh):
        transaction.on_commit(partial(wake, job.queue))
    return bool(retried)


def is_served(queue: str) -> bool:
    """Whether a worker is listening to the queue."""
    try:
        workers = app.control.inspect(timeout=3).active_queues() or {}
    except BrokerError:
        return False
    return any(each["name"] == queue for queues in workers.values() for each in queues)


def prune() -> None:
    Job.objects.filter(finished_at__lt=Now() - timedelta(days=settings.PPSR_JOB_DAYS)).delete()
