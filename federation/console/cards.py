"""A federation's standing, as cards."""

from collections.abc import Mapping
from typing import Any

from federation import wording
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


def summary(replica: Replica, state: State) -> Card:
    open_round = f", in its {state.round.phase} phase" if state.round else ""
    ledger = f"{state.size:,} entries, {replica.cosigned_size:,} co-signed"
    facts = {
        "Shared columns": state.genesis.terms.split(","),
        "Last round": f"{state.rounds or 'none'}{open_round}",
        "Ledger": display.link(ledger, display.url_of(replica.ENTRIES, "changelist")),
        "Root": display.code(state.head.root),
    }
    return Card(state.genesis.name, display.facts(facts))


def balances(state: State, more: Mapping[str, Mapping[str, Any]]) -> Card:
    """`more` has further columns, each with its values by member."""
    current = state.current_uploads
    rows = [
        [
            name,
            badge(member.status),
            display.bar(member.deposit, str(member.deposit), of=DEPOSIT),
            member.credit,
            display.code(wording.short(current.get(name, ""))),
            *(column.get(name) for column in more.values()),
        ]
        for name, member in state.members.items()
    ]
    headers = ["Member", "Status", "Deposit", "Credit", "Current upload", *more]
    invited = f"Invited: {', '.join(state.invites)}." if state.invites else ""
    table = display.table(headers, rows, empty="No one has joined yet.")
    return Card("Members", table, footnote=invited, wide=True)
