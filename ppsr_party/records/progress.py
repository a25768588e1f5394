"""Progress bars for commands, on stderr so that stdout holds only results."""

import time
from typing import Any

from django.core.management.base import CommandError
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from workers import jobs
from workers.models import Job


def progress_bars() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    )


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
    return dict(job.result)
