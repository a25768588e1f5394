"""Making the parties usable at each start: migrated, with a login and a key, and paired."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from ppsr_tools.stack.environment import party_environment
from ppsr_tools.stack.files import log_file
from ppsr_tools.stack.parties import PROVIDER, RECOMMENDER, Party
from ppsr_tools.stack.program import Program, python_module
from ppsr_tools.stack.state import ADMIN_USER, State


class Provisioner:
    """A process with one party's settings, which runs the steps of `provision_steps`.

    Secrets reach it through a pipe, and only those that its party should know.
    """

    def __init__(self, home: Path, party: Party) -> None:
        name = f"{party.name}-provisioning"
        self._program = Program(
            name,
            python_module("ppsr_tools.stack.provision_steps"),
            home / party.name,
            log_file(home, name),
            party_environment(home, party),
        )
        self._process = self._program.spawn(
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def begin(self, step: str, **arguments: str | None) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `result` says why it died
            self._process.stdin.write(json.dumps([step, arguments]).encode() + b"\n")

    def result(self) -> Any:
        assert self._process.stdout is not None
        if reply := self._process.stdout.readline():
            return json.loads(reply)
        raise self._program.failure(f"exited with status {self._process.wait()}")

    def run(self, step: str, **arguments: str | None) -> Any:
        self.begin(step, **arguments)
        return self.result()

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()


def provision(home: Path, state: State, provisioners: dict[str, Provisioner]) -> None:
    for name, provisioner in provisioners.items():
        kept = state.parties[name]
        provisioner.begin(
            "prepare",
            admin_user=ADMIN_USER,
            admin_password=kept.admin_password,
            api_key=kept.api_key,
        )
    for name, provisioner in provisioners.items():
        state.parties[name].api_key = provisioner.result()
        state.save(home)
    _pair(state, provisioners[RECOMMENDER.name], provisioners[PROVIDER.name])


def _pair(state: State, recommender: Provisioner, provider: Provisioner) -> None:
    url = state.parties[PROVIDER.name].url
    current = recommender.run("current_pairing")
    if current is None:
        credential = provider.run("add_partner", name=RECOMMENDER.name)
        recommender.run("pair", url=url, credential=credential)
    # A pairing that the operator made with another provider pins another fingerprint.
    elif current["url"] != url and current["credential"].endswith(provider.run("fingerprint")):
        recommender.run("pair", url=url, credential=current["credential"])
