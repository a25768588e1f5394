"""One round of a federation on a running stack: its time and memory, or its survival of kills.

    python benchmarks/federation_round.py DIR --features sex,age [--kill] [--home DIR]

DIR holds a folder for each member, named a, b, c and so on. With --kill, the last member cheats, so
that every phase takes place, and a worker gets SIGKILL at each step that the hub or a member takes.
The exit status is 1 if the round fails, a member does not serve it, or the ledger does not verify.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import psycopg
from deployment import peak_bytes, settings_of

from ppsr_tools.demo.client import run
from ppsr_tools.demo.federation import make_cheat
from ppsr_tools.stack import control
from ppsr_tools.stack.parties import member
from ppsr_tools.stack.status import read_status

POLL_SECONDS = 0.02
STEPS = "SELECT split_part(stage, ':', 1) FROM workers_job WHERE state = 'running' AND stage != ''"


def kill_workers(home: Path, party: str) -> None:
    status = read_status(home)
    for owner in (status["hub"], *status["members"].values()):
        for name, program in owner["processes"].items():
            if name.startswith(f"{party}-worker") and program["pid"]:
                with suppress(psutil.NoSuchProcess):
                    worker = psutil.Process(program["pid"])
                    for process in (*worker.children(), worker):
                        process.kill()


def kill_at_each_step(home: Path, members: list[str], round: subprocess.Popen[str]) -> None:
    struck = set()
    with ExitStack() as cleanup:
        databases = {
            party: cleanup.enter_context(
                psycopg.connect(settings_of(home, party)["DATABASE_URL"], autocommit=True)
            )
            for party in ("hub", *(member(name).name for name in members))
        }
        while round.poll() is None:
            time.sleep(POLL_SECONDS)
            for party, database in databases.items():
                for (step,) in database.execute(STEPS):
                    if (party == "hub", step) not in struck:
                        struck.add((party == "hub", step))
                        kill_workers(home, party)
                        print(f"Killed the worker of {party} at: {step}", flush=True)


def peak_mebibytes(home: Path, round: subprocess.Popen[str]) -> float:
    """Watched throughout, since the hub's worker ends the process that has trained."""
    supervisor = psutil.Process(read_status(home)["processes"]["supervisor"]["pid"])
    peak = 0
    while round.poll() is None:
        time.sleep(10 * POLL_SECONDS)
        peak = max(peak, peak_bytes(supervisor.children(recursive=True)))
    return peak / 2**20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--features", required=True)
    parser.add_argument("--kill", action="store_true")
    parser.add_argument("--home", type=Path, help="a home to overwrite, in place of a new one")
    options = parser.parse_args()
    members = sorted(path.name for path in options.folder.glob("?"))
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
        home = Path(options.home or scratch).resolve()
        cleanup.enter_context(
            control.running_stack(home, members=len(members), features=options.features)
        )
        for name in members:
            run(home, "member", name, "load", options.folder / name)
        if options.kill:
            make_cheat(home, members[-1])
        argv, env = control.ppsr_command(home, "hub", "round")
        start = time.perf_counter()
        with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as round:
            if options.kill:
                kill_at_each_step(home, members, round)
            else:
                print(f"The largest process held {peak_mebibytes(home, round):.0f} MiB.")
            report, _ = round.communicate()
        seconds = time.perf_counter() - start
        print(report + run(home, "hub", "verify"), end="")
        print(f"The round took {seconds:.0f} s.")
    return int(not report.endswith(f"serve the latest result: {', '.join(members)}.\n"))


if __name__ == "__main__":
    sys.exit(main())
