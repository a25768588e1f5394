"""Start `ppsr up` many times, and interrupt each start at a seeded random moment.

    .venv/bin/python benchmarks/interrupted_starts.py --starts 200

One whole start is timed first. The moments are log-uniform from 1% to 120% of that time, since
most of the steps come early. Each start gets SIGINT, SIGTERM, SIGHUP or SIGKILL, and every fourth
is in a new home. The exit status is 1 if one leaves a process or a held lock, or if the stack no
longer starts at the end. The homes are then kept for their logs.
"""

import argparse
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from ppsr_tools.stack import control
from ppsr_tools.stack.files import LockTimeout, locked
from ppsr_tools.stack.processes import Phase

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
TIMEOUT = 90


def whole_start(home: Path) -> float:
    began = time.monotonic()
    with control.running_stack(home):
        return time.monotonic() - began


def leftovers(home: Path) -> list[str]:
    """Found without the stack's own records, so that a process it forgot is found too."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(home):
                found.append(f"{process.name()} (pid {process.pid})")
    for lock in home.glob("*.lock"):
        try:
            with locked(lock, "the benchmark", timeout=0):
                pass
        except LockTimeout:
            found.append(lock.name)
    return found


def interrupt_start(home: Path, moment: float, number: signal.Signals) -> tuple[str, list[str]]:
    """The last phase that `up` reported, and what it left."""
    argv, env = control.ppsr_command(home, "up")
    up = subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    time.sleep(moment)
    left = [] if up.poll() is None else [f"`up` had exited with status {up.returncode}"]
    up.send_signal(number)
    try:
        up.wait(TIMEOUT)
    except subprocess.TimeoutExpired:
        left.append("`up` itself")
        up.kill()
    said = up.communicate()[1].decode().replace("Press Ctrl-C to stop.", Phase.RUNNING)
    # A killed `up` cannot wait for its stack to end. Any other must have done so.
    deadline = time.monotonic() + (TIMEOUT if number is signal.SIGKILL else 0)
    while (found := leftovers(home)) and time.monotonic() < deadline:
        time.sleep(0.1)
    phases = ["Before the first phase", *(phase for phase in Phase if phase in said)]
    return phases[-1], left + found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--starts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--home", type=Path, help="a stopped stack's home, to use again")
    options = parser.parse_args()
    # A background job ignores SIGINT, and one under nohup SIGHUP. `up` would inherit that.
    for ignored in (signal.SIGINT, signal.SIGHUP):
        signal.signal(ignored, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="ppsr-starts-")).resolve()
    used_home = (options.home or folder / "used").resolve()
    if not used_home.exists():
        whole_start(used_home)
    seconds = whole_start(used_home)
    print(f"A whole start takes {seconds:.1f} s. The homes are in {folder}", flush=True)

    chance, phases, failures = random.Random(options.seed), Counter[str](), 0
    for start in range(1, options.starts + 1):
        home = used_home if start % 4 else folder / f"new-{start}"
        moment, number = seconds / 100 * 120 ** chance.random(), chance.choice(SIGNALS)
        phase, left = interrupt_start(home, moment, number)
        print(f"{start}: {number.name} at {moment:.2f} s; {phase}; left {left}", file=sys.stderr)
        phases[phase] += 1
        failures += bool(left)
    whole_start(used_home)

    for phase, count in phases.most_common():
        print(f"{count:>5}  {phase}")
    print(f"{failures} of {options.starts} interrupted starts left a process or a held lock.")
    if not failures:
        shutil.rmtree(folder)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
