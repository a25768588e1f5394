"""Imported by the stack's Celery workers, to say when they have begun to take tasks."""

import os
from pathlib import Path

from celery.signals import worker_ready


def announce(**_: object) -> None:
    Path(os.environ["PPSR_READY_FILE"]).touch()


worker_ready.connect(announce)
