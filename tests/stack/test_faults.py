"""The fault benchmark, cut down to one fault of each kind."""

import pytest

from tests.benchmarks.running import benchmark

pytestmark = pytest.mark.slow


def test_nothing_is_lost_when_processes_are_killed():
    shown = benchmark("faults", "--kills=6", "--pause=1.5", "--no-federation")
    assert shown.startswith("6 kills, 1 flushes")
    assert shown.count("\nok ") == 10
