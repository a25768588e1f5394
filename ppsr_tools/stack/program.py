"""How to start one of the stack's programs, and how to tell that it is ready."""

import os
import pwd
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppsr_tools.stack.errors import StackError

START_TIMEOUT = 180.0
POLL_INTERVAL = 0.05


def python_module(module: str, *arguments: str) -> list[str]:
    # -P keeps the working directory, which holds data, off the import path.
    return [sys.executable, "-P", "-m", module, *arguments]


def _bare_environment() -> dict[str, str]:
    return {"PATH": os.defpath, "LC_ALL": "C"}


@dataclass(frozen=True)
class Program:
    name: str
    argv: list[str]
    folder: Path
    log: Path
    env: Mapping[str, str] = field(default_factory=_bare_environment, repr=False)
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

    def wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while process.poll() is None:
            if self.is_ready():
                return
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {START_TIMEOUT:.0f} seconds")
            time.sleep(POLL_INTERVAL)
        raise self.failure(f"exited with status {process.returncode}")

    def failure(self, what_happened: str) -> StackError:
        return StackError(f"{self.name} {what_happened}. {log_ending(self.log)}")


def log_ending(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        lines = file.read().decode(errors="replace").splitlines()[-5:]
    return "\n  ".join([f"Its log, {log}, ends:", *lines])
