"""Starting and stopping a home's stack, for the commands, the demo and the tests.

For example:

    with running_stack(home) as status:
        argv, env = ppsr_command(home, "provider", "load", "data/")
        subprocess.run(argv, env=env, check=True)
        print(status["recommender"]["url"])
        wait_for_interrupt(home)

Progress goes to standard error, and a failure raises `StackError`.
"""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from ppsr.federation.terms import FederationError, Terms
from ppsr_tools.stack import StackError, processes, runtime
from ppsr_tools.stack.files import LockTimeout, locked, log_file
from ppsr_tools.stack.parties import MEMBER_NAMES
from ppsr_tools.stack.processes import Phase, ProcessTable, read_table, running_table
from ppsr_tools.stack.program import (
    POLL_INTERVAL,
    START_TIMEOUT,
    Program,
    comes_true,
    home_environment,
    log_ending,
    python_module,
)
from ppsr_tools.stack.provisioning import federate, provision, running_provisioners
from ppsr_tools.stack.state import State, read_or_new_state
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
    with processes.on_stop_signals(signal.default_int_handler), ExitStack() as cleanup:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(home / "up.lock", "`ppsr up`", START_TIMEOUT):
            kept = read_or_new_state(home)
            wanted = _with_federation(kept, members, features)
            if running_table(home) and wanted == kept:
                start_parties(home, *kept.parties)
            else:
                runtime.ensure_installed()
                down(home)
                wanted.save(home)
                _start_supervisor(home, cleanup, detach)
        yield read_status(home)


def wait_for_interrupt(home: Path) -> None:
    """Return on Ctrl-C or `ppsr down`. Raise `StackError` if the supervisor dies instead."""
    home = home.resolve()
    with suppress(KeyboardInterrupt):
        while running_table(home):
            time.sleep(0.5)
        table = read_table(home)
        if table and (table.error or table.phase is Phase.RUNNING):
            raise StackError(table.error or "The stack's supervisor was killed.")


def ppsr_command(home: Path, *arguments: str | Path) -> tuple[list[str], dict[str, str]]:
    """The argv and the environment that run `ppsr ARGUMENTS` against `home`."""
    return python_module("ppsr_site", *map(str, arguments)), home_environment(home.resolve())


def down(home: Path) -> None:
    """End every process of the stack in `home`, whatever state it is in. The data stays."""
    home = home.resolve()
    if table := read_table(home):
        if processes.find(home, table.supervisor):
            processes.end(home, [table.supervisor], grace=SUPERVISOR_GRACE)
        _end_leftovers(home)


def stop_party(home: Path, party: str) -> None:
    """Stop a party's web server, workers and beat. Its database and Redis stay up."""
    home = home.resolve()
    _require_parties(home, party)
    processes.stop_request(home, party).touch()
    _wait_for(home, lambda table: party in table.stopped_parties, f"the {party} to stop")


def start_parties(home: Path, *parties: str) -> None:
    """Undo `stop_party`, and return once these parties are ready."""
    home = home.resolve()
    before = _require_parties(home, *parties).programs
    for party in parties:
        processes.stop_request(home, party).unlink(missing_ok=True)

    def all_ready(table: ProcessTable) -> bool:
        records = [r for r in table.programs.values() if r.party in (None, *parties)]
        for record in records:
            # One exit may be a death from before this call, noticed only now.
            if record.exits > before[record.name].exits + 1:
                ending = log_ending(log_file(home, record.name))
                raise StackError(f"{record.name} keeps exiting. {ending}")
        return all(record.ready and processes.find(home, record) for record in records)

    _wait_for(home, all_ready, f"the {' and the '.join(parties)} to be ready")


@contextmanager
def party_stopped(home: Path, party: str) -> Iterator[None]:
    """Keep a party down while its data is replaced. Does nothing where no stack runs it."""
    table = running_table(home)
    if table is None or all(record.party != party for record in table.programs.values()):
        yield
        return
    try:
        stop_party(home, party)
        yield
        # Data from another home lacks this one's API key, and has the other's addresses.
        state = read_or_new_state(home)
        with running_provisioners(home, state) as provisioners:
            provision(home, state, provisioners)
            if state.members:
                federate(home, state, provisioners)
    finally:
        if party not in table.stopped_parties:
            start_parties(home, party)


def _with_federation(state: State, members: int | None, features: str | None) -> State:
    """What `--members` and `--features` ask of a home. Its federation can only grow."""
    if members is None and features is None:
        return state
    members = state.members if members is None else members
    if not 2 <= members <= len(MEMBER_NAMES):
        raise StackError(f"--members must be from 2 to {len(MEMBER_NAMES)}.")
    if members < state.members:
        raise StackError(
            f"This home has {state.members} members. "
            "To take one out, run `ppsr member NAME federation leave`."
        )
    if features is None and not state.features:
        raise StackError("Name the user columns that members share, as in --features sex,age.")
    try:
        features = str(Terms.parse(state.features if features is None else features))
    except FederationError as error:
        raise StackError(f"--features: {error}.") from None
    if state.joined and features != state.features:
        raise StackError(
            f"This home's federation shares {state.features}. "
            "For other features, choose another PPSR_HOME."
        )
    return msgspec.structs.replace(state, members=members, features=features)


def _start_supervisor(home: Path, cleanup: ExitStack, detach: bool) -> None:
    """Return once the stack is ready. Unless it has been detached, `cleanup` stops it."""
    # An earlier supervisor may still be stopping. A wait here is seen, and one in the log is not.
    with locked(processes.supervisor_lock(home), "`ppsr up`", START_TIMEOUT):
        log = log_file(home, "supervisor")
        log.parent.mkdir(mode=0o700, exist_ok=True)
    argv = python_module("ppsr_tools.stack.supervisor")
    program = Program("supervisor", argv, home, log, home_environment(home))
    # An interrupt has to wait until `cleanup` knows of the new process.
    interrupts: list[int] = []
    with processes.on_stop_signals(lambda number, _: interrupts.append(number)):
        process = program.spawn(stdin=subprocess.PIPE, start_new_session=True, umask=0o077)
        assert process.stdin is not None
        cleanup.enter_context(process.stdin)
        stopping = cleanup.enter_context(ExitStack())
        stopping.callback(_stop_supervisor, home, process)
    if interrupts:
        raise KeyboardInterrupt
    _follow_start(home, program, process)
    if detach:
        process.stdin.write(b"\n")
        process.stdin.flush()
        stopping.pop_all()


def _stop_supervisor(home: Path, process: subprocess.Popen[bytes]) -> None:
    with processes.on_stop_signals(lambda *_: None):  # a second Ctrl-C must not cut this short
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(SUPERVISOR_GRACE)
        process.kill()
        process.wait(processes.KILL_SECONDS)
        _end_leftovers(home)


def _follow_start(home: Path, supervisor: Program, process: subprocess.Popen[bytes]) -> None:
    reported = None
    while True:
        exited = process.poll() is not None
        table = read_table(home)
        if table and table.supervisor.pid == process.pid:
            if table.error:
                raise StackError(table.error)
            if table.phase is Phase.RUNNING and not exited:
                return
            if table.phase is not reported:
                reported = table.phase
                print(reported, file=sys.stderr)
        if exited and process.returncode == 0:
            raise StackError("The stack was stopped while it was starting.")
        if exited:
            raise supervisor.failure(f"exited with status {process.returncode}")
        time.sleep(POLL_INTERVAL)


def _end_leftovers(home: Path) -> None:
    # If the lock is taken, a newer supervisor has the home and clears them itself.
    lock = locked(processes.supervisor_lock(home), "`ppsr down`", timeout=0)
    with suppress(LockTimeout, FileNotFoundError), lock:
        if table := read_table(home):
            processes.end_all(home, table)


def _require_running(home: Path) -> ProcessTable:
    if table := running_table(home):
        return table
    raise StackError(f"The stack in {home} is not running. Start it with `ppsr up`.")


def _require_parties(home: Path, *parties: str) -> ProcessTable:
    table = _require_running(home)
    known = sorted({record.party for record in table.programs.values() if record.party})
    if unknown := set(parties).difference(known):
        raise StackError(f"There is no {unknown.pop()!r}. The parties are {', '.join(known)}.")
    return table


def _wait_for(home: Path, condition: Callable[[ProcessTable], bool], what: str) -> None:
    if not comes_true(lambda: condition(_require_running(home))):
        raise StackError(f"Gave up waiting for {what}. The logs are in {home / 'logs'}.")
