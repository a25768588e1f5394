"""The process that starts a home's stack, keeps it running and takes it down.

Its standard input is a pipe from whoever started it. If that closes before a byte has come, the
starter is gone, however it died, and the stack stops. A byte means "detach".
"""

import copy
import logging
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ppsr_party.home import home as current_home
from ppsr_tools.stack import broker, ports, processes
from ppsr_tools.stack.application import application_programs
from ppsr_tools.stack.child import Child
from ppsr_tools.stack.environment import write_env_files
from ppsr_tools.stack.errors import StackError
from ppsr_tools.stack.federating import federate
from ppsr_tools.stack.files import locked, log_file, trim_logs
from ppsr_tools.stack.interrupts import interruptible
from ppsr_tools.stack.postgres import Cluster
from ppsr_tools.stack.processes import Record
from ppsr_tools.stack.program import Program
from ppsr_tools.stack.provisioning import Provisioner, provision
from ppsr_tools.stack.roster import (
    Phase,
    Roster,
    end_listed_processes,
    stop_request,
    supervisor_lock,
)
from ppsr_tools.stack.state import State, prepare_state

TICK_SECONDS = 0.2
MEMBER_CONNECTIONS = 20

logger = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.children: list[Child] = []
        started = processes.start_time(psutil.Process())
        self.roster = Roster(Record("supervisor", os.getpid(), started))
        self._published: Roster | None = None

    def start(self) -> None:
        self._enter(Phase.SERVICES)
        state = prepare_state(self.home)
        parties = state.wanted_parties
        for party in parties.values():
            write_env_files(self.home, party, state)
            stop_request(self.home, party.name).unlink(missing_ok=True)
        # Started first, so that Django loads while PostgreSQL comes up.
        provisioners = {name: Provisioner(self.home, party) for name, party in parties.items()}
        with ports.reserved(kept.web_port for kept in state.parties.values()):
            self._start_services(state)
            self._enter(Phase.PROVISIONING)
            provision(self.home, state, provisioners)

        self._enter(Phase.APPLICATIONS)
        for name, party in parties.items():
            for program in application_programs(self.home, party, state.parties[name].web_port):
                self._add(program, party=name)
        self._wait_until_ready()

        if state.members:
            self._enter(Phase.FEDERATION)
            federate(self.home, state, provisioners)
        for provisioner in provisioners.values():
            provisioner.close()
        self.roster.supervisor.ready = True
        self._enter(Phase.RUNNING)

    def watch(self) -> None:
        """Keep the programs running, for as long as the home exists."""
        parties = {child.record.party for child in self.children if child.record.party}
        while supervisor_lock(self.home).exists():
            stopped = {name for name in parties if stop_request(self.home, name).exists()}
            unwanted = [
                child
                for child in self.children
                if child.record.party in stopped and not child.record.is_service
            ]
            if stopped != self.roster.stopped_parties:
                processes.end(self.home, [child.record for child in unwanted])
                for child in unwanted:
                    child.note_stopped()
                self.roster.stopped_parties = stopped
            for child in self.children:
                if child not in unwanted:
                    child.keep_running()
            try:
                self._publish()
                trim_logs(self.home)
            except OSError as error:  # a full disk is no reason to stop serving
                logger.warning("Could not write in the home: %s", error)
            time.sleep(TICK_SECONDS)

    def stop(self) -> None:
        with suppress(OSError):
            self._enter(Phase.STOPPING)
        processes.kill_family(self.home, self.roster.supervisor)  # initdb and the provisioners
        processes.end_in_order(self.home, [child.record for child in self.children])
        for child in self.children:
            child.note_stopped()

    def _start_services(self, state: State) -> None:
        for party, kept in state.parties.items():
            name = f"{party}-redis"
            folder, log = self.home / party, log_file(self.home, name)
            program = broker.configure(name, folder, log, kept.redis.port, kept.redis.password)
            self._add(program, party=party, is_service=True)
        cluster = Cluster(
            self.home / "postgres",
            log_file(self.home, "postgres"),
            state.postgres.port,
            state.postgres.password,
            connections=Cluster.connections + MEMBER_CONNECTIONS * state.members,
        )
        cluster.create_if_missing()
        self._add(cluster.program(), is_service=True)
        self._wait_until_ready()
        for party, kept in state.parties.items():
            cluster.ensure_database(party, kept.database_password)

    def _add(self, program: Program, party: str | None = None, is_service: bool = False) -> None:
        child = Child(self.home, program, party, is_service)
        self.children.append(child)
        child.start()
        self.roster.programs[program.name] = child.record
        self._publish()

    def _wait_until_ready(self) -> None:
        for child in self.children:
            child.wait_until_ready()

    def _enter(self, phase: Phase) -> None:
        logger.info(phase)
        self.roster.phase = phase
        self._publish()

    def _publish(self) -> None:
        if self.roster != self._published:
            self.roster.save(self.home)
            self._published = copy.deepcopy(self.roster)


def _stop_if_abandoned(main_thread: int) -> None:
    if not os.read(0, 1):
        signal.pthread_kill(main_thread, signal.SIGTERM)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    home = current_home()
    with suppress(KeyboardInterrupt), interruptible() as hold_signals:
        threading.Thread(
            target=_stop_if_abandoned, args=[threading.get_ident()], daemon=True
        ).start()
        with locked(supervisor_lock(home)):
            end_listed_processes(home)
            supervisor = Supervisor(home)
            try:
                supervisor.start()
                supervisor.watch()
            except (StackError, OSError) as error:
                logger.error("%s", error)
                supervisor.roster.error = str(error)
            finally:
                hold_signals()
                supervisor.stop()


if __name__ == "__main__":
    main()
