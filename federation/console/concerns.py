"""Disputes, lost deposits and votes to expel, as warnings for the hub and for each member."""

import time
from collections.abc import Iterator
from typing import TypeVar

from federation import wording
from federation.replica import Replica
from ppsr.ledger.rules import EXPEL_SECONDS
from ppsr.ledger.state import DEPOSIT, PENALTY, State
from ppsr.ledger.statements import HUB, Dispute, Fate, Penalty
from ppsr_party.console import display
from ppsr_party.console.attention import Concern, Step

# A dispute that no one joins, and a lost deposit, stay in the ledger for good. They are news for
# as long as a vote to expel counts.
NEWS_SECONDS = EXPEL_SECONDS

Said = TypeVar("Said", Dispute, Penalty)


def disputers(state: State, digest: str) -> list[str]:
    """The active members that ask for that upload's rollback, if it has yet to be rolled back."""
    record = state.upload_records[digest]
    is_open = record.fate is Fate.ACCEPTED
    return [name for name in state.active if is_open and name in record.disputers]


def voters_to_expel(state: State, name: str) -> list[str]:
    """The members whose votes to expel that one still count."""
    votes, since = state.members[name].votes_to_expel, time.time() - EXPEL_SECONDS
    return [each for each in state.active if name in state.active and votes.get(each, 0) > since]


def accusations(replica: Replica, reader: str) -> Iterator[Concern]:
    """What concerns that member, or the hub. A member is not told of an accusation it has made."""
    state = replica.state()
    yield from _disputes(replica, state, reader)
    yield from _lost_deposits(replica, state, reader)
    yield from _votes_to_expel(replica, state, reader)


def _disputes(replica: Replica, state: State, reader: str) -> Iterator[Concern]:
    for digest in dict.fromkeys(each.upload for each in _news(replica, Dispute)):
        author, names = state.upload_records[digest].member, disputers(state, digest)
        if not names or reader in names or author not in state.active:
            continue
        whose = "This member's" if author == reader else f"Member {author}'s"
        advice = (
            "If more than a third of the members, and at least two, dispute it, it is rolled back "
            f"and its author loses {PENALTY} of its deposit."
        )
        if reader not in (HUB, author):
            advice += " If you agree, dispute it too, under Membership."
        headline = f"{whose} upload {wording.short(digest)} is disputed by {', '.join(names)}."
        yield Concern(headline, advice, _read_why(replica, "dispute"))


def _lost_deposits(replica: Replica, state: State, reader: str) -> Iterator[Concern]:
    """Until the member has an upload of a later round accepted."""
    for name, round in {each.member: each.round for each in _news(replica, Penalty)}.items():
        has_recovered = any(
            record.member == name and record.round > round and record.fate is Fate.ACCEPTED
            for record in state.upload_records.values()
        )
        if reader not in (HUB, name) or name not in state.active or has_recovered:
            continue
        who = "This member" if name == reader else f"Member {name}"
        opening = replica.ENTRIES.objects.get(kind="opening", round=round)
        rounds = replica._meta.apps.get_model(replica._meta.app_label, "Round")
        yield Concern(
            f"{who} has lost {DEPOSIT - state.members[name].deposit} of its deposit of {DEPOSIT}.",
            f"Its upload of round {round} was rejected or rolled back. "
            "A member with no deposit left is suspended.",
            Step(f"See round {round}", display.url_of(rounds, "change", opening.pk)),
        )


def _votes_to_expel(replica: Replica, state: State, reader: str) -> Iterator[Concern]:
    for name in state.active:
        voters = voters_to_expel(state, name)
        if not voters or reader in voters:
            continue
        whom = "this member" if name == reader else f"member {name}"
        advice = "It takes more than two thirds of the others, and at least two, within 30 days."
        if reader not in (HUB, name):
            advice += " If you agree, vote too, under Membership."
        headline = f"There is a vote to expel {whom}, by {', '.join(voters)}."
        yield Concern(headline, advice, _read_why(replica, "expel"))


def _news(replica: Replica, kind: type[Said]) -> list[Said]:
    """The recent statements of that kind, oldest first."""
    rows = replica.ENTRIES.objects.filter(kind=kind.__name__.lower()).order_by("index")
    return [row.statement for row in rows if row.entry.time > time.time() - NEWS_SECONDS]


def _read_why(replica: Replica, kind: str) -> Step:
    return Step("Read the reasons", f"{display.url_of(replica.ENTRIES, 'changelist')}?kind={kind}")
