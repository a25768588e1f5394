"""Beat answers no ping, so in a container it shows that it is alive by touching a file."""

import tempfile
from pathlib import Path
from typing import Any

from celery.beat import Scheduler


class TouchingScheduler(Scheduler):
    def apply_async(self, *args: Any, **options: Any) -> Any:
        sent = super().apply_async(*args, **options)
        Path(tempfile.gettempdir(), "beat").touch()
        return sent
