"""Making the parties usable at each start: migrated, with a login and a key, paired, federated."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ppsr_tools.stack import StackError
from ppsr_tools.stack.application import party_program
from ppsr_tools.stack.parties import HUB, MEMBER_NAMES, PROVIDER, RECOMMENDER, Party, member
from ppsr_tools.stack.program import python_module
from ppsr_tools.stack.state import State


class Provisioner:
    """A process with one party's settings, which runs the steps of `provision_steps`.

    Secrets reach it through a pipe, and only those that its party should know.
    """

    def __init__(self, home: Path, party: Party) -> None:
        argv, pipe = python_module("ppsr_tools.stack.provision_steps"), subprocess.PIPE
        self._program = party_program(home, party, "provisioning", argv)
        self._process = self._program.spawn(stdin=pipe, stdout=pipe, bufsize=0)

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


@contextmanager
def running_provisioners(home: Path, state: State) -> Iterator[dict[str, Provisioner]]:
    with ExitStack() as cleanup:
        yield {
            name: cleanup.enter_context(closing(Provisioner(home, party)))
            for name, party in state.wanted_parties.items()
        }


def provision(home: Path, state: State, provisioners: dict[str, Provisioner]) -> None:
    for name, provisioner in provisioners.items():
        kept = state.parties[name]
        provisioner.begin("prepare", admin_password=kept.admin_password, api_key=kept.api_key)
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


def federate(home: Path, state: State, provisioners: dict[str, Provisioner]) -> None:
    """Join each member once, as separate companies would. One that has left since stays out."""
    url, hub = state.parties[HUB.name].url, provisioners[HUB.name]
    members = {name: provisioners[member(name).name] for name in MEMBER_NAMES[: state.members]}
    federation = hub.run("federation_id")
    inside = [
        name for name, each in members.items() if each.run("find_hub", id=federation, url=url)
    ]
    for name, newcomer in members.items():
        if name not in inside and name not in state.joined:
            if inside:
                hub.run("admit", name=name)
                invitation = members[inside[0]].run("invite", name=name)
            elif state.joined:
                raise StackError(f"Every member has left, so no one can invite member {name}.")
            else:
                invitation = hub.run("create", features=state.features, url=url, founder=name)
            newcomer.run("join", invitation=invitation, features=state.features)
            inside.append(name)
        state.joined.add(name)
        state.save(home)
