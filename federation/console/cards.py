"""A federation's standing, as cards."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from federation import wording
from federation.console import concerns
from federation.replica import Replica
from ppsr.ledger.state import DEPOSIT, State, Status
from ppsr.ledger.statements import Fate, Outcome
from ppsr_party.console import display
from ppsr_party.console.display import Card, Tone

SECTION = "Federation"
_TONES: dict[str, Tone] = {
    Status.ACTIVE: "good",
    Status.SUSPENDED: "bad",
    Status.EXPELLED: "bad",
    Fate.PENDING: "busy",
    Fate.ACCEPTED: "good",
    Fate.REJECTED: "bad",
    Fate.UNDECIDED: "warning",
    Fate.ROLLED_BACK: "bad",
    Outcome.FUSED: "good",
    Outcome.NO_QUORUM: "warning",
    Outcome.REFUSED: "bad",
    Outcome.FAILED: "bad",
}


def badge(word: str) -> str:
    return display.badge(word, _TONES.get(word, "plain"))


def summary(replica: Replica, state: State, *, is_halted: bool) -> Card:
    open_round = f",{' halted' * is_halted} in its {state.round.phase} phase" if state.round else ""
    ledger = f"{state.size:,} entries, {replica.cosigned_size:,} co-signed"
    facts = {
        "Shared columns": state.genesis.terms.split(","),
        "Last round": f"{state.rounds or 'none'}{open_round}",
        "Ledger": display.link(ledger, display.url_of(replica.ENTRIES, "changelist")),
        "Root": display.code(state.head.root),
    }
    return Card(state.genesis.name, display.facts(facts))


def balances(
    state: State, more: Mapping[str, Mapping[str, Any]], away: Collection[str] = ()
) -> Card:
    """`more` has further columns, each with its values by member. `away` are active but silent."""
    current = state.current_uploads
    rows = [
        [
            name,
            display.badge("out of touch", "warning") if name in away else badge(member.status),
            display.bar(member.deposit, str(member.deposit), of=DEPOSIT),
            member.credit,
            display.code(wording.short(current.get(name, ""))),
            _disputes(state, name),
            *(column.get(name) for column in more.values()),
        ]
        for name, member in state.members.items()
    ]
    headers = ["Member", "Status", "Deposit", "Credit", "Current upload", "Accused", *more]
    invites = [name for name, invite in state.invites.items() if invite.expires > time.time()]
    invited = f"Invited: {', '.join(invites)}." if invites else ""
    table = display.table(headers, rows, empty="No one has joined yet.")
    return Card("Members", table, footnote=invited, wide=True)


def _disputes(state: State, name: str) -> str:
    """The open disputes of its uploads, and the votes to expel it."""
    lines = [
        f"upload {wording.short(digest)} disputed by {', '.join(disputers)}"
        for digest, record in state.upload_records.items()
        if record.member == name and (disputers := concerns.disputers(state, digest))
    ]
    if voters := concerns.voters_to_expel(state, name):
        lines.append(f"vote to expel by {', '.join(voters)}")
    return display.joined(*(display.badge(line, "warning") for line in lines))
