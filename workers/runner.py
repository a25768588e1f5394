"""Claims the most urgent job of a queue and runs it."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

from django.core.exceptions import ImproperlyConfigured
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from workers import context, jobs
from workers.lease import LEASE, JobFailed, Lease, LeaseLost, RetryLater
from workers.models import Job

logger = logging.getLogger(__name__)

# Called with the lease and the job's arguments. It ends the job with `finishing` or `finish`.
Handler = Callable[..., None]

MOST_CRASHES = 10


def run_next(queue: str, handlers: Mapping[str, Handler]) -> bool:
    """False if no job was due."""
    lease = claim(queue)
    if lease is None:
        return False
    # Each claim wakes the next worker, so one message is enough to drain a backlog.
    if _due(queue).exists():
        jobs.wake(queue)
    job = lease.job
    with context.working_for(request_id=job.request_id, job=str(job)):
        logger.info("Began attempt %d.", job.attempts)
        with suppress(LeaseLost), lease.renewed():
            _run(lease, handlers)
    return True


def claim(queue: str) -> Lease | None:
    with transaction.atomic():
        waiting = _due(queue).select_for_update(skip_locked=True, no_key=True)
        job = waiting.order_by("priority", "id").first()
        if job is None:
            return None
        job.crashes += job.state == Job.State.RUNNING
        job.attempts += 1
        Job.objects.filter(pk=job.pk).update(
            state=Job.State.RUNNING,
            due_at=Now() + LEASE,
            attempts=job.attempts,
            crashes=job.crashes,
        )
    return Lease(job)


def _due(queue: str) -> QuerySet[Job]:
    """Queued jobs whose time has come, and running ones whose lease has ended."""
    return Job.objects.filter(queue=queue, finished_at=None, due_at__lte=Now())


def _run(lease: Lease, handlers: Mapping[str, Handler]) -> None:
    job = lease.job
    try:
        if job.crashes >= MOST_CRASHES:
            raise JobFailed(f"Its worker vanished {job.crashes} times. Is memory short?")
        handlers[job.kind](lease, **job.arguments)
    except RetryLater as reason:
        lease.postpone(str(reason))
    except (JobFailed, ImproperlyConfigured) as error:
        lease.fail(str(error))
    except (LeaseLost, OperationalError, InterfaceError):
        # Without the database, the lease ends by itself and the job is claimed again.
        raise
    except Exception as error:
        logger.exception("%s failed", job)
        lease.fail(f"Unexpected {type(error).__name__}. The worker's log has the traceback.")
