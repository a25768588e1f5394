"""Starting and stopping a home's stack, for the commands, the demo and the tests.

For example:

    with running_stack(home) as status:
        argv, env = ppsr_command(home, "provider", "load", "data/")
        subprocess.run(argv, env=env, check=True)
        print(status["recommender"]["url"])
        wait_for_interrupt(home)

Progress goes to standard error, and a failure raises `StackError`.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ppsr_tools.stack import processes, runtime
from ppsr_tools.stack.environment import home_environment
from ppsr_tools.stack.errors import StackError
from ppsr_tools.stack.files import locked, log_file
from ppsr_tools.stack.growth import grown
from ppsr_tools.stack.interrupts import interruptible
from ppsr_tools.stack.program import (
    POLL_INTERVAL,
    START_TIMEOUT,
    Program,
    log_ending,
    python_module,
)
from ppsr_tools.stack.roster import (
    Phase,
    Roster,
    end_listed_processes,
    read_roster,
    running_roster,
    stop_request,
    supervisor_lock,
)
from ppsr_tools.stack.state import kept_or_new_state
from ppsr_tools.stack.status import Status, read_status

SUPERVISOR_GRACE = 4 * processes.GRACE_SECONDS


@contextmanager
def running_stack(
    home: Path, *, detach: bool = False, members: int | None = None, features: str | None = None
) -> Iterator[Status]:
    """Bring up the stack in `home`, yield its status once it is ready, and take it down.

    It stays up if it was running already, or with `detach`. Otherwise it ends with this process,
    even a killed one. Inside the block, SIGTERM and a closed terminal raise `KeyboardInterrupt`
    as Ctrl-C does, so enter it from the main thread. The home remembers `members` and
    `features`, and a running stack is started afresh if they add to it.
    """
    home = home.resolve()
    with interruptible() as hold_signals, ExitStack() as cleanup:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(home / "up.lock"):
            kept = kept_or_new_state(home)
            wanted = grown(kept, members, features)
            if running_roster(home) and wanted == kept:
                start_parties(home, *kept.parties)
            else:
                runtime.ensure_installed()
                down(home)
                wanted.save(home)
                cleanup.enter_context(_supervised(home, detach))
        cleanup.callback(hold_signals)
        yield read_status(home)


def wait_for_interrupt(home: Path) -> None:
    """Return on Ctrl-C or `ppsr down`. Raise `StackError` if the supervisor dies instead."""
    home = home.resolve()
    with suppress(KeyboardInterrupt):
        while running_roster(home):
            time.sleep(0.5)
        roster = read_roster(home)
        if roster and (roster.error or roster.phase is Phase.RUNNING):
            raise StackError(roster.error or "The stack's supervisor was killed.")


def ppsr_command(home: Path, *arguments: str | Path) -> tuple[list[str], dict[str, str]]:
    """The argv and the environment that run `ppsr ARGUMENTS` against `home`."""
    return python_module("ppsr_site", *map(str, arguments)), home_environment(home.resolve())


def down(home: Path) -> None:
    """End every process of the stack in `home`, whatever state it is in. The data stays."""
    home = home.resolve()
    if roster := read_roster(home):
        if processes.find(home, roster.supervisor):
            processes.end(home, [roster.supervisor], grace=SUPERVISOR_GRACE)
        _end_leftovers(home)


def stop_party(home: Path, party: str) -> None:
    """Stop a party's web server, workers and beat. Its database and Redis stay up."""
    home = home.resolve()
    _require_parties(home, party)
    stop_request(home, party).touch()
    _wait_for(home, lambda roster: party in roster.stopped_parties, f"the {party} to stop")


def start_parties(home: Path, *parties: str) -> None:
    """Undo `stop_party`, and return once these parties are ready."""
    home = home.resolve()
    before = _require_parties(home, *parties).programs
    for party in parties:
        stop_request(home, party).unlink(missing_ok=True)

    def all_ready(roster: Roster) -> bool:
        records = [r for r in roster.programs.values() if r.party in (None, *parties)]
        for record in records:
            # One exit may be a death from before this call, noticed only now.
            if record.exits > before[record.name].exits + 1:
                ending = log_ending(log_file(home, record.name))
                raise StackError(f"{record.name} keeps exiting. {ending}")
        return all(record.ready and processes.find(home, record) for record in records)

    _wait_for(home, all_ready, f"the {' and the '.join(parties)} to be ready")


@contextmanager
def _supervised(home: Path, detach: bool) -> Iterator[None]:
    log = log_file(home, "supervisor")
    log.parent.mkdir(mode=0o700, exist_ok=True)
    argv = python_module("ppsr_tools.stack.supervisor")
    program = Program("supervisor", argv, home, log, home_environment(home))
    process = program.spawn(stdin=subprocess.PIPE, bufsize=0, start_new_session=True, umask=0o077)
    assert process.stdin is not None
    detached = False
    try:
        _follow_start(home, program, process)
        if detach:
            detached = bool(process.stdin.write(b"\n"))
        yield
    finally:
        process.stdin.close()
        if not detached:
            process.terminate()
            process.wait()
            _end_leftovers(home)


def _follow_start(home: Path, supervisor: Program, process: subprocess.Popen[bytes]) -> None:
    reported = None
    while True:
        exited = process.poll() is not None
        roster = read_roster(home)
        if roster and roster.supervisor.pid == process.pid:
            if roster.error:
                raise StackError(roster.error)
            if roster.phase is Phase.RUNNING and not exited:
                return
            if roster.phase is not reported:
                reported = roster.phase
                print(reported, file=sys.stderr)
        if exited and process.returncode == 0:
            raise StackError("The stack was stopped while it was starting.")
        if exited:
            raise supervisor.failure(f"exited with status {process.returncode}")
        time.sleep(POLL_INTERVAL)


def _end_leftovers(home: Path) -> None:
    # If the lock is taken, a newer supervisor has the home and clears them itself.
    with suppress(BlockingIOError, FileNotFoundError), locked(supervisor_lock(home), wait=False):
        end_listed_processes(home)


def _require_running(home: Path) -> Roster:
    if roster := running_roster(home):
        return roster
    raise StackError(f"The stack in {home} is not running. Start it with `ppsr up`.")


def _require_parties(home: Path, *parties: str) -> Roster:
    roster = _require_running(home)
    known = sorted({record.party for record in roster.programs.values() if record.party})
    if unknown := set(parties).difference(known):
        raise StackError(f"There is no {unknown.pop()!r}. The parties are {', '.join(known)}.")
    return roster


def _wait_for(home: Path, condition: Callable[[Roster], bool], what: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while not condition(_require_running(home)):
        if time.monotonic() > deadline:
            raise StackError(f"Gave up waiting for {what}. The logs are in {home / 'logs'}.")
        time.sleep(POLL_INTERVAL)
