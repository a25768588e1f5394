"""What `ppsr status` reports."""

from pathlib import Path
from typing import Any

from ppsr_tools.stack import StackError, processes
from ppsr_tools.stack.parties import ADMIN_USER, MEMBER_NAMES, member
from ppsr_tools.stack.processes import ProcessRecord, read_table, running_table
from ppsr_tools.stack.state import read_state

Status = dict[str, Any]


def read_status(home: Path) -> Status:
    """`home`, `running`, `processes` (the supervisor and PostgreSQL), and an entry per party.

    A party has `url`, `api_key`, `admin_url`, `admin_user`, `admin_password`, `running` and
    `processes`. With a federation, `members` has each member's party under its name.
    A process has `running`, `ready` and `pid`.
    """
    state = read_state(home)
    if state is None or not state.parties:
        raise StackError(f"There is no stack in {home}. Start one with `ppsr up`.")
    table = read_table(home)
    records = [table.supervisor, *table.programs.values()] if table else []

    def processes_of(party: str | None) -> dict[str, Any]:
        return {r.name: _process_status(home, r) for r in records if r.party == party}

    shared = processes_of(None)
    running = running_table(home) is not None
    status: Status = {"home": str(home), "running": running, "processes": shared}
    for name, kept in state.parties.items():
        own = processes_of(name)
        status[name] = {
            "url": kept.url,
            "api_key": kept.api_key,
            "admin_url": f"{kept.url}/admin/",
            "admin_user": ADMIN_USER,
            "admin_password": kept.admin_password,
            "running": running and all(process["ready"] for process in (shared | own).values()),
            "processes": own,
        }
    if "hub" in status:
        status["members"] = {
            name: status.pop(party) if name != MEMBER_NAMES[0] else status[party]
            for name in MEMBER_NAMES
            if (party := member(name).name) in status
        }
    return status


def describe_addresses(status: Status) -> str:
    lines = []
    for title, party in _parties(status).items():
        api = [
            f"  API      {party['url']}/api/v1/",
            f"  API key  {party['api_key'] or 'not issued yet'}",
        ]
        lines += [
            f"{title}{'' if party['running'] else ' (not running)'}",
            *([] if party is status.get("hub") else api),
            f"  Admin    {party['admin_url']}",
            f"  Login    {party['admin_user']} / {party['admin_password']}",
        ]
    return "\n".join([*lines, f"Data and logs are in {status['home']}"])


def describe_processes(status: Status) -> str:
    lines = ["Processes"]
    for owner in [status, *_parties(status).values()]:
        for name, process in owner["processes"].items():
            condition = f"pid {process['pid']}" if process["running"] else "stopped"
            starting = process["running"] and not process["ready"]
            lines.append(f"  {name:<30}{condition}{', starting' if starting else ''}")
    return "\n".join(lines)


def _parties(status: Status) -> dict[str, Any]:
    members = status.get("members", {})
    own = {"Recommender, member a" if members else "Recommender": status["recommender"]}
    others = {name.capitalize(): status[name] for name in ("provider", "hub") if name in status}
    return own | others | {f"Member {name}": members[name] for name in [*members][1:]}


def _process_status(home: Path, record: ProcessRecord) -> dict[str, Any]:
    running = processes.find(home, record) is not None
    return {
        "running": running,
        "ready": running and record.ready,
        "pid": record.pid if running else None,
    }
