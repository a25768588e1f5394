import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from ppsr_party.home import generated_env_file
from ppsr_tools.stack import control


class Home:
    """A home, used as an operator would: through the `ppsr` command and HTTP."""

    def __init__(self, path):
        self.path = path

    def popen(self, *arguments, **extra_env):
        argv, env = control.ppsr_command(self.path, *arguments)
        pipe = subprocess.PIPE
        return subprocess.Popen(argv, env=env | extra_env, stdout=pipe, stderr=pipe, text=True)

    def attempt(self, *arguments, **extra_env):
        process = self.popen(*arguments, **extra_env)
        output = process.communicate(timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def run(self, *arguments, **extra_env):
        result = self.attempt(*arguments, **extra_env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def status(self):
        return json.loads(self.run("status", "--json"))

    def settings(self, party):
        lines = generated_env_file(self.path, party).read_text().splitlines()
        return dict(line.split("=", 1) for line in lines if not line.startswith("#"))

    def processes(self):
        """Found without the stack's own records, so that a process it forgot is found too."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(self.path):
                    found.append(process)
        return found

    @staticmethod
    def answers(url):
        try:
            return httpx.get(f"{url}/health/ready", trust_env=False, timeout=30).is_success
        except httpx.TransportError:
            return False

    @staticmethod
    def eventually(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.1)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home with spaces in its name, too long for a socket, inside a private folder."""
    private = tmp_path_factory.mktemp("private").resolve()
    private.chmod(0o700)
    home = Home(private / ("a long name " * 12).strip() / "ppsr home")
    yield home
    control.down(home.path)


@pytest.fixture(scope="module")
def stack(home):
    """A home whose stack is up and empty."""
    home.run("up", "--detach")
    return home
