"""Watching a job from the command line."""

import time
from typing import Any

from django.core.management.base import CommandError

from ppsr_records.progress import progress_bars
from workers import jobs
from workers.models import Job

WORKER_CHECK_SECONDS = 30


def follow(job: Job) -> dict[str, Any]:
    """Shows the job's progress until it ends, and returns its result."""
    checked = time.monotonic()
    with progress_bars() as bars:
        bar = bars.add_task("Waiting for a worker", total=1)
        while not (job := jobs.wait(job.pk, seconds=0.3)).finished_at:
            bars.update(bar, completed=job.progress, description=job.stage or None)
            if time.monotonic() - checked > WORKER_CHECK_SECONDS:
                if not jobs.is_served(job.queue):
                    raise CommandError(
                        f"No worker is serving the {job.queue} queue. Run `ppsr up`; "
                        "the job stays queued."
                    )
                checked = time.monotonic()
        if job.state == Job.State.FAILED:
            raise CommandError(job.error)
        bars.update(bar, completed=1, description="Done")
    return job.result
