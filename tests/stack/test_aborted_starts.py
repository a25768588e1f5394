import signal

import pytest


@pytest.mark.parametrize(
    ("number", "phase"),
    [
        (signal.SIGINT, "Starting PostgreSQL"),
        (signal.SIGHUP, "Migrating"),
        (signal.SIGTERM, "Starting web servers"),
    ],
)
def test_an_interrupted_start_leaves_nothing(home, number, phase):
    # Under nohup the signal is ignored here, and `up` would inherit and respect that.
    inherited = signal.signal(number, signal.SIG_DFL)
    up = home.popen("up", "--detach")
    signal.signal(number, inherited)
    assert any(line.startswith(phase) for line in up.stderr)
    up.send_signal(number)
    up.communicate(timeout=120)
    assert up.returncode == 130
    assert home.processes() == []


def test_the_stack_ends_with_a_killed_up(home):
    up = home.popen("up")
    assert any(line.startswith("Migrating") for line in up.stderr)
    assert home.processes()
    up.kill()
    up.communicate()
    home.eventually(lambda: not home.processes())


def test_a_failed_start_says_why_and_leaves_nothing(home):
    result = home.attempt("up", "--detach", PPSR_KEY_BITS="many")
    assert result.returncode == 1
    assert "PPSR_KEY_BITS must be a number" in result.stderr
    assert result.stdout == ""
    assert home.processes() == []
