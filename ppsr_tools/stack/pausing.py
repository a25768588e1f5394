"""Keeping one party of a running stack down while its data is replaced."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ppsr_tools.stack import control
from ppsr_tools.stack.federating import federate
from ppsr_tools.stack.provisioning import Provisioner, provision
from ppsr_tools.stack.roster import running_roster
from ppsr_tools.stack.state import kept_or_new_state


@contextmanager
def paused(home: Path, party: str) -> Iterator[None]:
    """Does nothing where no stack runs that party."""
    roster = running_roster(home)
    if roster is None or all(record.party != party for record in roster.programs.values()):
        yield
        return
    control.stop_party(home, party)
    try:
        yield
        _provision_again(home)
    finally:
        if party not in roster.stopped_parties:
            control.start_parties(home, party)


def _provision_again(home: Path) -> None:
    """Data from another home lacks this one's API key, and has the other's addresses."""
    state = kept_or_new_state(home)
    with ExitStack() as cleanup:
        provisioners = {
            name: cleanup.enter_context(closing(Provisioner(home, party)))
            for name, party in state.wanted_parties.items()
        }
        provision(home, state, provisioners)
        if state.members:
            federate(home, state, provisioners)
