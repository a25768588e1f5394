"""Running a benchmark as its user would, and reading its figures."""

import os
import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
# Tests never judge speed, and the targets are not meant for tiny data.
MISSED = "A figure misses its target.\n"
TINY = ["--scale=0.02", "--density=0.2"]


def benchmark(name, *arguments):
    """What it printed."""
    # These import the tests' settings, so they run as modules of the checkout.
    is_module = name in ("admin", "mastodon_reading")
    script = ["-m", f"benchmarks.{name}"] if is_module else [f"benchmarks/{name}.py"]
    argv = [sys.executable, *script, *map(str, arguments)]
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    done = subprocess.run(argv, cwd=CHECKOUT, env=env, capture_output=True, text=True)
    assert done.returncode == 0 or done.stderr.endswith(MISSED), done.stdout + done.stderr
    print(done.stdout)
    return done.stdout


def figures(output, line):
    """The numbers at each `#` of a line. A `*` stands for any text, and a space for any spaces."""
    marks = {"#": r"(\d[\d,]*(?:\.\d+)?)", "*": ".*?", " ": r"\s+"}
    found = re.search("".join(marks.get(sign, re.escape(sign)) for sign in line), output)
    assert found, f"No line is like {line!r} in:\n{output}"
    return [float(number.replace(",", "")) for number in found.groups()]


def assert_positive(output, *lines):
    for line in lines:
        assert min(figures(output, line)) > 0, f"{line!r} has a zero in:\n{output}"
