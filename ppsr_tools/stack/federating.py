"""Making the stack's federation, through the same calls that separate companies would make."""

from pathlib import Path

from ppsr_tools.stack.errors import StackError
from ppsr_tools.stack.parties import HUB, MEMBER_NAMES, member
from ppsr_tools.stack.provisioning import Provisioner
from ppsr_tools.stack.state import State


def federate(home: Path, state: State, provisioners: dict[str, Provisioner]) -> None:
    """Each member is joined once. One that has left since stays out."""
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
