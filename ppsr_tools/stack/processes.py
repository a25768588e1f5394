"""The record of a stack's processes, and finding and ending them with or without a supervisor.

A pid alone proves nothing, since the system reuses it. Each program leads a session of its own
and works inside the home, and its record holds its start time.
"""

import os
import signal
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from types import FrameType

import msgspec
import psutil

from ppsr_tools.stack import StackError
from ppsr_tools.stack.files import write_private
from ppsr_tools.stack.program import POLL_INTERVAL, comes_true

# Jobs are durable, so one that outlasts this is cut short and runs again later.
GRACE_SECONDS = 8.0
KILL_SECONDS = 30.0
TABLE_FILE = "processes.json"


class ProcessRecord(msgspec.Struct):
    name: str
    pid: int
    started: float
    stop_signal: int = signal.SIGTERM.value
    is_service: bool = False  # PostgreSQL or Redis: stopped after what uses it
    party: str | None = None
    ready: bool = False
    exits: int = 0


class Phase(StrEnum):
    SERVICES = "Starting PostgreSQL and Redis"
    PROVISIONING = "Migrating and pairing"
    APPLICATIONS = "Starting web servers and workers"
    FEDERATION = "Joining the federation"
    RUNNING = "Running"
    STOPPING = "Stopping"


class ProcessTable(msgspec.Struct):
    """What the supervisor tells the commands. Only it writes this file."""

    supervisor: ProcessRecord
    phase: Phase = Phase.SERVICES
    programs: dict[str, ProcessRecord] = {}
    stopped_parties: set[str] = set()
    error: str | None = None

    def save(self, home: Path) -> None:
        write_private(home / TABLE_FILE, msgspec.json.encode(self).decode())


def read_table(home: Path) -> ProcessTable | None:
    try:
        return msgspec.json.decode((home / TABLE_FILE).read_bytes(), type=ProcessTable)
    except FileNotFoundError:
        return None


def running_table(home: Path) -> ProcessTable | None:
    """The table, if the stack has finished starting and its supervisor is alive."""
    table = read_table(home)
    if table and table.phase is Phase.RUNNING and find(home, table.supervisor):
        return table
    return None


def supervisor_lock(home: Path) -> Path:
    return home / "supervisor.lock"


def stop_request(home: Path, party: str) -> Path:
    """While this file exists, the supervisor keeps the party's own programs down."""
    return home / party / "stopped"


@contextmanager
def on_stop_signals(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Handle Ctrl-C, SIGTERM and a closed terminal alike. For the main thread only."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, restored in previous.items():
            signal.signal(number, restored)


def start_time(process: psutil.Process) -> float:
    """In seconds since boot, which setting the clock does not change."""
    return round(process.create_time() - psutil.boot_time(), 2)


def find(home: Path, record: ProcessRecord) -> psutil.Process | None:
    """The recorded process, if it is still running."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(record.pid)
        if abs(start_time(process) - record.started) < 0.005 and _works_in(process, home):
            return process
    return None


def end(home: Path, records: Collection[ProcessRecord], grace: float = GRACE_SECONDS) -> None:
    """Ask these programs to stop, then kill whatever is left of them and their children."""
    for record in records:
        if process := find(home, record):
            _send(process, record.stop_signal)
    comes_true(lambda: not any(find(home, record) for record in records), grace)
    for record in records:
        kill_family(home, record)


def end_all(home: Path, table: ProcessTable) -> None:
    """End all that the table lists, services last. The caller holds the supervisor's lock."""
    kill_family(home, table.supervisor)  # with it, initdb and the provisioners
    end(home, [record for record in table.programs.values() if not record.is_service])
    end(home, [record for record in table.programs.values() if record.is_service])


def kill_family(home: Path, record: ProcessRecord) -> None:
    """Kill a program and its children, orphans included, but never the calling process."""
    deadline = time.monotonic() + KILL_SECONDS
    while family := [p for p in _family(home, record) if p.pid != os.getpid()]:
        if time.monotonic() > deadline:
            raise StackError(f"Could not end {record.name} (pid {family[0].pid}).")
        for process in family:
            _send(process, signal.SIGKILL)
        time.sleep(POLL_INTERVAL)


def _family(home: Path, record: ProcessRecord) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        if not find(home, record) and psutil.Process(record.pid).status() != psutil.STATUS_ZOMBIE:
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


def _works_in(process: psutil.Process, home: Path) -> bool:
    if process.status() == psutil.STATUS_ZOMBIE:
        return False
    try:
        return Path(process.cwd()).is_relative_to(home)
    except psutil.AccessDenied:
        # In a container, root may signal `nobody`'s processes but not look into them.
        return os.geteuid() == 0 and process.username() == "nobody"


def _send(process: psutil.Process, number: int) -> None:
    with suppress(psutil.NoSuchProcess):  # psutil checks once more that the pid is not reused
        process.send_signal(number)
