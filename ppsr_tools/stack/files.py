"""The stack's private files, locks and logs."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOG_LIMIT = 20 * 2**20


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with a copy that only its owner can read."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    Path(draft).replace(path)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock that ends with this process, or raise `BlockingIOError` rather than wait."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def log_file(home: Path, name: str) -> Path:
    return home / "logs" / f"{name}.log"


def trim_logs(home: Path) -> None:
    """Keep one earlier copy of each long log. Writers append, so they need not reopen it."""
    for log in home.glob("logs/*.log"):
        if log.stat().st_size > LOG_LIMIT:
            shutil.copyfile(log, log.with_suffix(".log.1"))
            os.truncate(log, 0)
