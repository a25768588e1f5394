"""The rules for joining, leaving and sharing the members' key."""

from ppsr.ledger import signing
from ppsr.ledger.errors import Violation
from ppsr.ledger.state import Epoch, Member, OpenInvite, State, Status
from ppsr.ledger.statements import HUB, MOST_MEMBERS, Entry, Invite, Join, Share

INVITE_SECONDS = 14 * 24 * 3600


def invite(state: State, entry: Entry, statement: Invite) -> None:
    author = entry.claim.author
    # A hub that could invite would invite itself, and be handed the members' key.
    if author == HUB and state.members:
        raise Violation("The hub invites only the founder. After that, members invite.")
    if statement.member == HUB or statement.member in state.members:
        raise Violation(f"The name {statement.member} is taken.")
    state.invites[statement.member] = OpenInvite(statement.key, author, entry.time + INVITE_SECONDS)


def join(state: State, entry: Entry, statement: Join) -> None:
    name = entry.claim.author
    if entry.time > state.invites.pop(name).expires:
        raise Violation("The invitation has expired.")
    if len(state.active) >= MOST_MEMBERS:
        raise Violation(f"A federation has at most {MOST_MEMBERS} members.")
    if any(member.signing_key == statement.signing_key for member in state.members.values()):
        raise Violation("That signing key is another member's.")
    if not signing.can_receive(statement.envelope_key):
        raise Violation("Nothing can be encrypted to that envelope key.")
    state.members[name] = Member(statement.signing_key, statement.envelope_key, entry.index)
    _withdraw_invites(state, HUB)


def remove(state: State, name: str, status: Status) -> None:
    state.members[name].status = status
    state.members[name].last_entry = state.size
    _withdraw_invites(state, name)
    if state.live_epoch and name in state.live_epoch.envelopes:
        state.live_epoch.is_spent = True


def share(state: State, author: str, statement: Share) -> None:
    """Hands the live key to newcomers, or starts the next epoch with a new one."""
    recipients = sorted(statement.envelopes)
    if statement.epoch == len(state.epochs) + 1:
        if state.round:
            raise Violation("The key cannot change during a round.")
        if recipients != state.active:
            raise Violation("A new key goes to all the active members, and to no one else.")
        if any(epoch.commitment == statement.commitment for epoch in state.epochs):
            raise Violation("That key has been used before.")
        state.epochs.append(Epoch(statement.commitment, dict(statement.envelopes)))
        return
    epoch = state.live_epoch
    if not epoch or (statement.epoch, statement.commitment) != (
        len(state.epochs),
        epoch.commitment,
    ):
        raise Violation("That is not the live key.")
    if author not in epoch.envelopes or not recipients or recipients != state.keyless:
        raise Violation("A holder shares the key with exactly the members that lack it.")
    epoch.envelopes |= statement.envelopes


def _withdraw_invites(state: State, inviter: str) -> None:
    state.invites = {name: each for name, each in state.invites.items() if each.inviter != inviter}
