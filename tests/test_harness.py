"""What the suite does on a machine with no browser, and with a test that hangs."""

import signal

import pytest

from tests.programs import find_program


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_browser_skips_except_in_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci)
    with pytest.raises(BaseException, match="apt-get install chromium") as raised:
        find_program("chromium")
    assert raised.type is outcome.Exception


def test_every_test_runs_under_a_time_limit():
    seconds_left, _ = signal.getitimer(signal.ITIMER_REAL)
    assert seconds_left > 0
