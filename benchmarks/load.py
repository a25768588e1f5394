"""Time `load` against a raw COPY of the same feedback into the same indexed table.

    python benchmarks/load.py [--scale 1] [--repeats 3]

It starts a stack in a temporary home. COPY is given rows that already hold primary keys, and checks
the same constraints. `load` is the whole command, start-up included. Its peak memory is measured on
the file and on the file's first fifth. The exit status is 1 if the ratio is under the limit.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter

import django
import synthetic
from django.db import connection

from ppsr_tools.stack.parties import RECOMMENDER

LIMIT = 0.25
TABLE = "recommender_feedback"
PPSR = [sys.executable, "-m", "ppsr_site"]
# A child's peak starts at its parent's size, so a small process starts the command.
MEASURED = [
    sys.executable,
    "-c",
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=2);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)",
]


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def load(folder: Path) -> float:
    """Returns the command's peak memory in MB."""
    return int(run(*MEASURED, *PPSR, "load", folder)) / (1e6 if sys.platform == "darwin" else 1e3)


def dump() -> bytes:
    rows = io.BytesIO()
    in_file_order = f"COPY (SELECT * FROM {TABLE} ORDER BY timestamp) TO STDOUT (FORMAT csv)"
    with connection.cursor() as cursor, cursor.copy(in_file_order) as stream:
        rows.writelines(stream)
    return rows.getvalue()


def copy(rows: bytes) -> None:
    with connection.cursor() as cursor, cursor.copy(f"COPY {TABLE} FROM STDIN (FORMAT csv)") as to:
        to.write(rows)


def timed_from_empty(fill: Callable[[], object], expected_rows: int) -> float:
    with connection.cursor() as cursor:
        cursor.execute(f"TRUNCATE {TABLE}")
        start = perf_counter()
        fill()
        seconds = perf_counter() - start
        cursor.execute(f"SELECT count(*) FROM {TABLE}")
        assert cursor.fetchone() == (expected_rows,)
    return seconds


def compare(work: Path, scale: float, repeats: int) -> float:
    data = synthetic.generate(scale)
    count = len(data.feedback)
    catalogue, whole, fifth = work / "catalogue", work / "whole", work / "fifth"
    synthetic.write_recommender(data, catalogue)
    whole.mkdir()
    fifth.mkdir()
    with (catalogue / "feedback.csv").rename(whole / "feedback.csv").open() as lines:
        (fifth / "feedback.csv").write_text("".join(islice(lines, count // 5 + 1)))
    load(catalogue)
    fifth_peak = load(fifth)
    peaks, loads, copies = [], [], []
    for _ in range(repeats):
        loads.append(timed_from_empty(lambda: peaks.append(load(whole)), count))
        copies.append(timed_from_empty(partial(copy, dump()), count))
    for name, times in (("COPY", copies), ("load", loads)):
        print(f"{name}  {median(times):6.1f} s  {count / median(times):8,.0f} rows/s")
    print(f"peak  {fifth_peak:.0f} MB at {count // 5:,} rows, {max(peaks):.0f} MB at {count:,}")
    return median(copies) / median(loads)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ppsr-load-") as work:
        for name in ("DATABASE_URL", "REDIS_URL"):
            os.environ.pop(name, None)
        os.environ["PPSR_HOME"] = f"{work}/home"
        os.environ["DJANGO_SETTINGS_MODULE"] = RECOMMENDER.settings_module
        run(*PPSR, "up", "--detach")
        try:
            django.setup()
            ratio = compare(Path(work), arguments.scale, arguments.repeats)
        finally:
            run(*PPSR, "down")
    print(f"load reaches {ratio:.2f} of COPY's speed (limit {LIMIT})")
    return int(ratio < LIMIT)


if __name__ == "__main__":
    sys.exit(main())
