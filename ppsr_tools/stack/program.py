"""How to start one of the stack's programs, and how to tell that it is ready."""

import os
import pwd
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ppsr_tools.stack import StackError
from ppsr_tools.stack.parties import OWN_SECRETS

START_TIMEOUT = 180.0
POLL_INTERVAL = 0.05
BARE_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}
# The caller's shell may be set up for another deployment, whose addresses and secrets these hold.
WITHHELD_NAMES = {"DATABASE_URL", "REDIS_URL", "PPSR_PARTY", *OWN_SECRETS}
WITHHELD_PREFIXES = ("PG", "CELERY_", "GUNICORN_", "DJANGO_")


def comes_true(
    condition: Callable[[], object], timeout: float = START_TIMEOUT, interval: float = POLL_INTERVAL
) -> bool:
    """Poll `condition`, and say whether it held within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(interval)
    return bool(holds)


def python_module(module: str, *arguments: str) -> list[str]:
    # -P keeps the working directory, which holds data, off the import path.
    return [sys.executable, "-P", "-m", module, *arguments]


def home_environment(home: Path) -> dict[str, str]:
    """This process's environment without any party's secrets: each reads its own from `home`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in WITHHELD_NAMES and not name.startswith(WITHHELD_PREFIXES)
    }
    # Or each of a dozen processes would compile Django and SciPy again as it starts.
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    return inherited | {"PPSR_HOME": str(home)}


@dataclass(frozen=True)
class Program:
    name: str
    argv: list[str]
    folder: Path
    log: Path
    env: Mapping[str, str] = field(default_factory=BARE_ENVIRONMENT.copy, repr=False)
    user: pwd.struct_passwd | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    is_ready: Callable[[], bool] = lambda: True
    # Files that an earlier, killed run may have left, and that would mislead this one.
    stale_files: tuple[Path, ...] = ()

    def spawn(self, **options: Any) -> subprocess.Popen[bytes]:
        """Start the program with its output in its log. `options` go to `Popen`."""
        for file in self.stale_files:
            file.unlink(missing_ok=True)
        if self.user:
            options |= {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []}
        with self.log.open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            try:
                return subprocess.Popen(
                    self.argv, cwd=self.folder, env=self.env, **(streams | options)
                )
            except OSError as error:
                who = f" as {self.user.pw_name}" if self.user else ""
                raise StackError(f"Could not start {self.name}{who}: {error}") from error

    @contextmanager
    def spawn_on_hold(self) -> Iterator[subprocess.Popen[bytes]]:
        """Yield a process in a new session, which becomes the program only when the block ends.

        The block records the pid. Until then the process is a shell that waits for a line, and it
        exits if the caller dies first. So no program ever runs without a record.
        """
        shell = ["/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh", *self.argv]
        process = replace(self, argv=shell).spawn(stdin=subprocess.PIPE, start_new_session=True)
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin:  # a death is noticed by the next poll
            yield process
            process.stdin.write(b"\n")

    def wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        if not comes_true(lambda: process.poll() is not None or self.is_ready()):
            raise self.failure(f"was not ready after {START_TIMEOUT:.0f} seconds")
        if process.returncode is not None:
            raise self.failure(f"exited with status {process.returncode}")

    def failure(self, what_happened: str) -> StackError:
        return StackError(f"{self.name} {what_happened}. {log_ending(self.log)}")


def log_ending(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        lines = file.read().decode(errors="replace").splitlines()[-5:]
    return "\n  ".join([f"Its log, {log}, ends:", *lines])
