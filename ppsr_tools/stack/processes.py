"""Finding and ending a stack's processes, also after their supervisor has died.

A pid alone proves nothing, since the system reuses it. Each program leads a session of its own
and works inside the home, and its record holds its start time.
"""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from ppsr_tools.stack.errors import StackError
from ppsr_tools.stack.program import POLL_INTERVAL

# Jobs are durable, so one that outlasts this is cut short and runs again later.
GRACE_SECONDS = 8.0
KILL_SECONDS = 30.0


class Record(msgspec.Struct):
    name: str
    pid: int
    started: float
    stop_signal: int = signal.SIGTERM.value
    is_service: bool = False  # PostgreSQL or Redis: stopped after what uses it
    party: str | None = None
    ready: bool = False
    exits: int = 0


def start_time(process: psutil.Process) -> float:
    """In seconds since boot, which setting the clock does not change."""
    return round(process.create_time() - psutil.boot_time(), 2)


def find(home: Path, record: Record) -> psutil.Process | None:
    """The recorded process, if it is still running."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(record.pid)
        if abs(start_time(process) - record.started) < 0.005 and _works_in(process, home):
            return process
    return None


def end(home: Path, records: Iterable[Record], grace: float = GRACE_SECONDS) -> None:
    """Ask these programs to stop, then kill whatever is left of them and their children."""
    records = list(records)
    for record in records:
        if process := find(home, record):
            _send(process, record.stop_signal)
    deadline = time.monotonic() + grace
    while any(find(home, record) for record in records) and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL)
    for record in records:
        kill_family(home, record)


def end_in_order(home: Path, records: Iterable[Record]) -> None:
    records = list(records)
    end(home, [record for record in records if not record.is_service])
    end(home, [record for record in records if record.is_service])


def kill_family(home: Path, record: Record) -> None:
    """Kill a program and its children, orphans included, but never the calling process."""
    deadline = time.monotonic() + KILL_SECONDS
    while family := [p for p in _family(home, record) if p.pid != os.getpid()]:
        if time.monotonic() > deadline:
            raise StackError(f"Could not end {record.name} (pid {family[0].pid}).")
        for process in family:
            _send(process, signal.SIGKILL)
        time.sleep(POLL_INTERVAL)


def _family(home: Path, record: Record) -> list[psutil.Process]:
    leader = find(home, record)
    if leader is None and _is_running(record.pid):
        return []  # The pid was reused, which cannot happen while its session has members.
    family = []
    for pid in psutil.pids():
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied, OSError):
            if os.getsid(pid) == record.pid:
                process = psutil.Process(pid)
                if start_time(process) >= record.started and _works_in(process, home):
                    family.append(process)
            elif record.name == "postgres":
                # Each of PostgreSQL's children starts a session of its own.
                process = psutil.Process(pid)
                if process.name() == "postgres" and Path(process.cwd()) == home / "postgres":
                    family.append(process)
    return family


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _works_in(process: psutil.Process, home: Path) -> bool:
    if process.status() == psutil.STATUS_ZOMBIE:
        return False
    try:
        return Path(process.cwd()).is_relative_to(home)
    except psutil.AccessDenied:
        # In a container, root may signal `nobody`'s processes but not look into them.
        return os.geteuid() == 0


def _send(process: psutil.Process, number: int) -> None:
    with suppress(psutil.NoSuchProcess):  # psutil checks once more that the pid is not reused
        process.send_signal(number)
