"""Keeping this member's copy of the ledger, and co-signing what holds."""

from django.db import transaction

from federation import messages
from federation.member import results
from federation.member.client import HubClient
from federation.member.models import Membership
from ppsr.ledger import history, merkle
from ppsr.ledger.errors import Violation
from ppsr.ledger.state import State, Status
from ppsr.ledger.statements import Fate


def sync(*, is_able: bool = True) -> Membership:
    """Brings the copy up to the hub's head. After a `Violation`, it holds what came before."""
    while True:
        membership = Membership.current()
        state = membership.state()
        hub = HubClient(membership, state)
        update = hub.sync(serving=results.served_round(), is_able=is_able)
        with transaction.atomic():
            membership = Membership.current(locked=True)
            # Otherwise another process has synced meanwhile.
            if membership.state().head == state.head:
                _take(membership, state, update)
                if not update.records:
                    return membership


def has_departed(membership: Membership, state: State) -> bool:
    known = state.members.get(membership.name)
    return known is not None and known.status is not Status.ACTIVE


def _take(membership: Membership, state: State, update: messages.Update) -> None:
    try:
        _check_extension(state, update)
        for record in update.records:
            history.follow(state, record)
            membership.add(state, record)
        if not state.size or state.head != update.head:
            raise Violation("Its entries do not lead to its head.")
        membership.cosign(state, update.signatures)
    except Violation as error:
        raise Violation(f"This member refuses the hub's history. {error}") from None
    if update.records:
        membership.keep(state)
        if has_departed(membership, state):
            membership.poll_at = None
        membership.save()
        if has_departed(membership, state) or _was_rolled_back(state):
            results.withdraw()


def _check_extension(state: State, update: messages.Update) -> None:
    old, new = state.head, update.head
    proof = [bytes.fromhex(node) for node in update.proof]
    merkle.verify_consistency(
        old.size, bytes.fromhex(old.root), new.size, bytes.fromhex(new.root), proof
    )


def _was_rolled_back(state: State) -> bool:
    served = results.served_round()
    filings = state.filings.values()
    return any(each.fate is Fate.ROLLED_BACK and served in each.fused_in for each in filings)
