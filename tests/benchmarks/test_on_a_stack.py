"""The benchmarks that drive a stack, at a tiny size. They share one, so their order matters."""

import re
from collections import Counter

import pytest

from tests.benchmarks.running import TINY, assert_positive, benchmark, figures

pytestmark = pytest.mark.slow


@pytest.fixture
def work(stack, tmp_path):
    """A folder in which every home that a benchmark asks for is the running one, emptied."""
    stack.query("TRUNCATE recommender_user, recommender_item CASCADE")
    for name in ["0.05", "this", "copy"]:
        (tmp_path / name).symlink_to(stack.path)
    return tmp_path


def test_exchange_at_scale(work):
    """It fails if an exchange gives no list."""
    assert_positive(
        benchmark("exchange_at_scale", "--scales=0.05", "--users=3", "--homes", work),
        "# members: # ms, # CPU ms, # bytes",
        "An exchange's wait grows # times",
    )


def test_connecting(stack, tmp_path):
    """On the panel of the test before. It fails if a list comes before its member is read."""
    (tmp_path / "0.05").symlink_to(stack.path)
    sizes = ["--scales=0.05", "--members=1", "--most-follows=300", "--delay=0"]
    assert_positive(
        benchmark("connecting", *sizes, "--homes", tmp_path),
        "A panel of #, with # follows and # posts",
        "1 members with 200 follows: median # s, worst # s",
        "One with 300 follows: # s",
    )


def test_exchange_on_stack(work, invented):
    assert_positive(
        benchmark("exchange_on_stack", invented, "--users=10", "--home", work / "this"),
        "An epoch of #: # CPU s, # MB at the provider, and at most # MB",
        "A sign-up: # ms *, # CPU ms, # bytes",
        "A backlog of 10: # s, # CPU s",
        "The paper's algorithm: # CPU s",
        "runs at # times its rate *, or # times by CPU time",
    )


def test_sizing(work):
    shown = benchmark("sizing", *TINY, "--seconds=0.2", "--work", work)
    assert_positive(
        shown,
        *(f"{step}: * s, # CPU s, # GB" for step in ["load", "train"]),
        "serve: *, # GB # lists a second, and # ms for one client",
    )
    sizes = re.findall("recommender_.*", shown)
    assert len(sizes) == 6
    for size in sizes:
        assert_positive(size, "MB, # bytes for each row")


def test_interfaces(work):
    """With all of its parts. It fails if a request or a command does."""
    benchmark("synthetic", work / "invented", *TINY)
    (work / "invented" / "recommender").rename(work / "data")
    shown = benchmark("interfaces", "--scale=0.02", "--seconds=0.1", "--work", work)
    rows = re.findall(r"^(.{52}) *\d+\.\d\d", shown, re.MULTILINE)
    units = Counter(row.strip().rpartition(", ")[2] for row in rows)
    assert units["s"] >= 11
    assert units["a second"] >= 3
    assert units["ms"] >= 20
    assert_positive(shown, *(f"{row.strip()} #" for row in rows), "100 stalled connections # #")


def test_interrupted_starts(stack):
    stack.run("down")
    shown = benchmark("interrupted_starts", "--starts=2", "--seed=1", "--home", stack.path)
    assert_positive(shown, "A whole start takes # s")
    assert figures(shown, "# of # interrupted starts left a process") == [0, 2]
