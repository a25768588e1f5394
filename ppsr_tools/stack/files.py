"""The stack's private files, locks and logs."""

import fcntl
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ppsr_party.home import sync_folder
from ppsr_tools.stack import StackError

LOG_LIMIT = 20 * 2**20


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with a copy that only its owner can read."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    Path(draft).replace(path)
    sync_folder(path.parent)


class LockTimeout(StackError):
    """Another process kept a lock for longer than the caller would wait."""


@contextmanager
def locked(path: Path, holder: str, timeout: float) -> Iterator[None]:
    """Hold a lock that ends with this process. `holder` is what waiting processes call this one."""
    deadline, announced = time.monotonic() + timeout, False
    with path.open("a+b", buffering=0) as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            other = path.read_text() or "another process"
            if time.monotonic() >= deadline:
                raise LockTimeout(f"Gave up waiting for {path}, which {other} still holds.")
            if not announced:
                print(f"Waiting up to {timeout:g} s for {other} to release {path}", file=sys.stderr)
                announced = True
            time.sleep(0.1)
        with suppress(OSError):  # a stack must stop on a full disk too
            file.truncate(0)
            file.write(f"{holder} (pid {os.getpid()})".encode())
        yield


def log_file(home: Path, name: str) -> Path:
    return home / "logs" / f"{name}.log"


def trim_logs(home: Path) -> None:
    """Keep one earlier copy of each long log. Writers append, so they need not reopen it."""
    for log in home.glob("logs/*.log"):
        if log.stat().st_size > LOG_LIMIT:
            shutil.copyfile(log, log.with_suffix(".log.1"))
            os.truncate(log, 0)
