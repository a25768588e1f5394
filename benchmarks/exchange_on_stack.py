"""Exchanges through HTTP, Celery and PostgreSQL: one sign-up at a time, and a backlog.

    python benchmarks/exchange_on_stack.py DIR [--users 400] [--home DIR]

DIR holds recommender/ and provider/ files. The backlog's rate is compared with that of the paper's
algorithm, whose cryptography alone is timed in the same run. CPU time is that of every process of
both parties. The exit status is 1 if a figure misses its target.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from deployment import deployed
from exchange_on_phe import PaperExchange
from exchange_workload import read_workload, time_exchange

WARM_UP, SIGN_UPS = 100, 40
LEAST_SPEED_UP, LONGEST_SIGN_UP = 1200, 0.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--users", type=int, default=400, help="in the backlog (default: 400)")
    parser.add_argument("--home", type=Path, help="a home to overwrite, in place of a new one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, deployed(options.home or Path(scratch)) as stack:
        stack.load(options.folder)
        stack.time_upload()
        linked = "SELECT external_id FROM recommender_user WHERE social_id <> '' LIMIT %s"
        users = [user for (user,) in stack.rows(linked, options.users)]
        # Each worker process builds its matrices and draws its first noise once.
        stack.sign_up(users[:WARM_UP])
        stack.wait_for_jobs()
        one = stack.time_exchanges(users[:SIGN_UPS])
        print(f"A sign-up: {1000 * one.seconds:.0f} ms (at most {1000 * LONGEST_SIGN_UP:.0f}),")
        print(f"  {1000 * one.cpu_seconds:.0f} CPU ms, {one.traffic:,.0f} bytes")

        cpu, start = stack.cpu_seconds(), time.perf_counter()
        stack.sign_up(users)
        stack.wait_for_jobs()
        seconds, cpu = time.perf_counter() - start, stack.cpu_seconds() - cpu
        stack.social_lists(users)
        print(f"A backlog of {len(users)}: {seconds:.1f} s, {cpu:.1f} CPU s")
        print(f"The machine's load: {os.getloadavg()[0]:.1f}", flush=True)
    workload = read_workload(options.folder)
    paper = time_exchange(PaperExchange(workload), workload.draw_weights(0))
    speed_up = paper * len(users) / seconds
    print(f"The paper's algorithm: {paper:.1f} CPU s for one user")
    print(f"The backlog runs at {speed_up:,.0f} times its rate (at least {LEAST_SPEED_UP:,}),")
    print(f"  or {paper * len(users) / cpu:,.0f} times by CPU time")
    if speed_up < LEAST_SPEED_UP or one.seconds > LONGEST_SIGN_UP:
        sys.exit("A figure misses its target.")


if __name__ == "__main__":
    main()
