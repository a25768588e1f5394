"""One supervised program, started again when it dies."""

import logging
import subprocess
import time
from pathlib import Path

import psutil

from ppsr_tools.stack import processes
from ppsr_tools.stack.errors import StackError
from ppsr_tools.stack.processes import Record
from ppsr_tools.stack.program import Program

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
# A run of this many seconds shows that the trouble has passed.
STEADY_RUN = 30.0

logger = logging.getLogger(__name__)


class Child:
    def __init__(self, home: Path, program: Program, party: str | None, is_service: bool) -> None:
        self.home = home
        self.program = program
        self.record = Record(program.name, 0, 0, program.stop_signal.value, is_service, party)
        self.process: subprocess.Popen[bytes] | None = None
        self._delay = FIRST_DELAY
        self._started_at = self._due_at = 0.0

    def start(self) -> None:
        self.process = self.program.spawn(start_new_session=True)
        self._started_at = time.monotonic()
        self.record.pid = self.process.pid
        self.record.started = processes.start_time(psutil.Process(self.process.pid))
        logger.info("Started %s (pid %d)", self.program.name, self.process.pid)

    def wait_until_ready(self) -> None:
        assert self.process is not None
        self.program.wait_until_ready(self.process)
        self.record.ready = True

    def keep_running(self) -> None:
        """Take the next step towards running and ready, without waiting."""
        if self.process is None:
            if time.monotonic() >= self._due_at:
                try:
                    self.start()
                except StackError as error:
                    self._back_off(str(error))
        elif (status := self.process.poll()) is not None:
            # Its orphans would hold on to its port, or go on taking tasks.
            processes.kill_family(self.home, self.record)
            if time.monotonic() - self._started_at > STEADY_RUN:
                self._delay = FIRST_DELAY
            self._back_off(f"{self.program.name} exited with status {status}")
        elif not self.record.ready:
            self.record.ready = self.program.is_ready()

    def note_stopped(self) -> None:
        """Collect a program that was ended on purpose. It may start again at once."""
        if self.process:
            self.process.wait()
            logger.info("Stopped %s", self.program.name)
        self.process, self.record.ready = None, False
        self._delay, self._due_at = FIRST_DELAY, 0.0

    def _back_off(self, reason: str) -> None:
        logger.warning("%s; starting it again in %g s", reason, self._delay)
        self.process, self.record.ready = None, False
        self.record.exits += 1
        self._due_at = time.monotonic() + self._delay
        self._delay = min(2 * self._delay, LONGEST_DELAY)
