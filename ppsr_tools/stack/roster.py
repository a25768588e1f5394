"""What the supervisor and the commands tell each other, through files in the home."""

from enum import StrEnum
from pathlib import Path

import msgspec

from ppsr_tools.stack import processes
from ppsr_tools.stack.files import write_private
from ppsr_tools.stack.processes import Record


class Phase(StrEnum):
    SERVICES = "Starting PostgreSQL and Redis"
    PROVISIONING = "Migrating and pairing"
    APPLICATIONS = "Starting web servers and workers"
    FEDERATION = "Joining the federation"
    RUNNING = "Running"
    STOPPING = "Stopping"


class Roster(msgspec.Struct):
    """Only the supervisor writes this."""

    supervisor: Record
    phase: Phase = Phase.SERVICES
    programs: dict[str, Record] = {}
    stopped_parties: set[str] = set()
    error: str | None = None

    def save(self, home: Path) -> None:
        write_private(roster_file(home), msgspec.json.encode(self).decode())


def read_roster(home: Path) -> Roster | None:
    try:
        return msgspec.json.decode(roster_file(home).read_bytes(), type=Roster)
    except FileNotFoundError:
        return None


def running_roster(home: Path) -> Roster | None:
    """The roster, if the stack has finished starting and its supervisor is alive."""
    roster = read_roster(home)
    if roster and roster.phase is Phase.RUNNING and processes.find(home, roster.supervisor):
        return roster
    return None


def end_listed_processes(home: Path) -> None:
    """End all that the roster lists. The caller holds the supervisor's lock."""
    if roster := read_roster(home):
        processes.kill_family(home, roster.supervisor)
        processes.end_in_order(home, roster.programs.values())


def roster_file(home: Path) -> Path:
    return home / "processes.json"


def supervisor_lock(home: Path) -> Path:
    return home / "supervisor.lock"


def stop_request(home: Path, party: str) -> Path:
    """While this file exists, the supervisor keeps the party's own programs down."""
    return home / party / "stopped"
