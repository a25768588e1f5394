import os
import subprocess
from unittest import mock

import psutil
import pytest

from ppsr_tools.stack import processes
from ppsr_tools.stack.files import LockTimeout, locked
from ppsr_tools.stack.processes import ProcessRecord


@pytest.fixture
def launch(tmp_path):
    """Run a shell script as the supervisor runs a program, and wait for its first line."""
    launched = []

    def launch(script):
        process = subprocess.Popen(
            ["sh", "-c", script], cwd=tmp_path, start_new_session=True, stdout=subprocess.PIPE
        )
        launched.append(process)
        started = processes.start_time(psutil.Process(process.pid))
        assert process.stdout.readline()
        return process, ProcessRecord("script", process.pid, started)

    yield launch
    for process in launched:
        process.kill()
        process.stdout.close()
        process.wait()


def test_a_wait_for_a_lock_names_its_holder_and_gives_up(tmp_path, capsys):
    lock, holder = tmp_path / "lock", f"the first (pid {os.getpid()})"
    with locked(lock, "the first", 0), pytest.raises(LockTimeout) as gave_up:
        locked(lock, "the second", timeout=0.5).__enter__()
    assert holder in capsys.readouterr().err
    assert holder in str(gave_up.value)


def test_a_reused_pid_is_not_signalled(tmp_path, launch):
    process, record = launch("echo; exec sleep 60")
    record.started -= 1
    processes.end(tmp_path, [record])
    assert process.poll() is None


def test_a_copied_home_does_not_end_the_originals_processes(tmp_path, launch):
    process, record = launch("echo; exec sleep 60")
    processes.end(tmp_path / "copy", [record])
    assert process.poll() is None


def test_a_process_that_cannot_be_inspected_is_not_signalled(tmp_path, launch):
    process, record = launch("echo; exec sleep 60")
    with mock.patch("psutil.Process.cwd", side_effect=psutil.AccessDenied):
        processes.end(tmp_path, [record])
    assert process.poll() is None


def test_a_program_that_ignores_the_request_is_killed(tmp_path, launch):
    process, record = launch("trap '' TERM; echo; exec sleep 60")
    processes.end(tmp_path, [record], grace=0.1)
    assert process.wait() == -9


def test_the_orphans_of_a_dead_program_are_ended(tmp_path, launch):
    process, record = launch("(sleep 60; echo survived) & echo")
    process.wait()
    processes.end(tmp_path, [record])
    assert process.stdout.read() == b""
