"""A worker's hold on one job. Nothing that a job writes counts unless the hold is still good."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from workers import jobs
from workers.models import Job

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=30)
LONGEST_PAUSE = timedelta(seconds=20)


class JobFailed(Exception):
    """Trying again would not help. The message is shown to the operator."""


class RetryLater(Exception):
    """Something that the job needs is away. The message is shown to the operator."""


class LeaseLost(Exception):
    """Another worker has taken the job over."""


@dataclass(frozen=True)
class Lease:
    job: Job

    def _own_row(self) -> QuerySet[Job]:
        # Every claim raises `attempts`, so it also tells one holder from the next.
        return Job.objects.filter(
            pk=self.job.pk, attempts=self.job.attempts, state=Job.State.RUNNING
        )

    def _update(self, **fields: Any) -> None:
        if not self._own_row().update(**fields):
            raise LeaseLost

    def report(self, stage: str, progress: float) -> None:
        self._update(stage=stage, progress=progress)

    @contextmanager
    def held(self) -> Iterator[None]:
        """A transaction that commits only if this worker still holds the job."""
        with transaction.atomic():
            yield
            self._update(due_at=Now() + LEASE)

    @contextmanager
    def finishing(self) -> Iterator[dict[str, Any]]:
        """A transaction that writes the job's outcome and ends the job. Yields its result."""
        result: dict[str, Any] = {}
        with transaction.atomic():
            yield result
            self._end(state=Job.State.DONE, progress=1, error="", result=result)

    def finish(self) -> None:
        self._end(state=Job.State.DONE, progress=1, error="")

    def fail(self, error: str) -> None:
        self._end(state=Job.State.FAILED, error=error)

    def postpone(self, reason: str) -> None:
        pause = min(timedelta(seconds=self.job.attempts**2), LONGEST_PAUSE)
        self._update(state=Job.State.QUEUED, due_at=Now() + pause, error=reason)
        logger.info("Put off for %d s.", pause.seconds)

    def _end(self, **fields: Any) -> None:
        self._update(finished_at=Now(), **fields)
        with connection.cursor() as cursor:
            cursor.execute(f"NOTIFY {jobs.channel(self.job.pk)}")
        # Not its error, which may quote the other party.
        logger.info("Ended as %s.", fields["state"])

    @contextmanager
    def renewed(self) -> Iterator[None]:
        """Keeps the lease from running out for as long as this process is working on the job."""
        stop = threading.Event()

        def renew() -> None:
            while not stop.wait(LEASE.total_seconds() / 4):
                try:
                    self._own_row().update(due_at=Now() + LEASE)
                except DatabaseError as error:
                    logger.warning("Could not renew the lease on %s: %s", self.job, error)
                finally:
                    connection.close()

        thread = threading.Thread(target=renew, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
