import copy
from dataclasses import dataclass, field

import pytest

from ppsr.ledger import history, rulings, signing, statements
from ppsr.ledger.signing import Identity
from ppsr.ledger.statements import HUB, Claim, Entry, Record

GRAPH = signing.digest(b"graph")


def identity(name):
    return Identity(name.encode())


@dataclass
class Book:
    """A ledger in memory. The test speaks for everyone."""

    state: object = field(
        default_factory=lambda: history.begin(
            statements.Genesis(1, "Books", identity(HUB).signing_key, "sex")
        )
    )
    records: list = field(default_factory=list)
    time: int = 0

    def say(self, author, statement, signer=None):
        claim = Claim(self.state.federation, author, self.state.size, statement)
        self.enter(claim, identity(signer or author).sign(claim))

    def enter(self, claim, signature):
        entry, state = (
            Entry(self.state.size, self.time, claim, signature),
            copy.deepcopy(self.state),
        )
        history.extend(state, entry)
        self.state = state
        self.records.append(Record(entry, {HUB: identity(HUB).sign(state.head)}))

    def invite(self, name, by):
        self.say(by, statements.Invite(name, identity(f"guest {name}").signing_key))

    def join(self, name):
        own = identity(name)
        self.say(name, statements.Join(own.signing_key, own.envelope_key), signer=f"guest {name}")

    def share(self, by, names, key=b"k" * 32, key_version=1):
        envelopes = {name: signing.enclose(key, identity(name).envelope_key) for name in names}
        self.say(by, statements.Share(key_version, signing.commitment_to(key), envelopes))

    def rule(self):
        self.say(HUB, rulings.next_ruling(self.state))
        while self.state.due_rulings:
            self.say(HUB, self.state.due_rulings[0])

    def upload(self, name, content=None):
        digest = signing.digest(content or f"{name} {self.state.rounds}".encode())
        self.say(name, statements.Upload(self.state.rounds, digest))

    def vote(self, name, against=""):
        round = self.state.round
        votes = {s: statements.Vote(s not in against, "because", []) for s in round.on_ballot(name)}
        self.say(name, statements.Ballot(round.number, round.phase, votes))

    def round(self, against={}, absent=""):  # noqa: B006
        """Plays a round to its end, and returns what became of each upload."""
        self.rule()
        while round := self.state.round:
            for name in (name for name in self.state.awaited if name not in absent):
                match round.phase:
                    case "upload":
                        self.upload(name)
                    case "vote" | "second vote":
                        self.vote(name, against.get(name, ""))
                    case "endorse":
                        self.say(name, statements.Endorsement(round.number, True, ""))
            if rulings.next_ruling(self.state):
                self.rule()
            else:
                self.say(
                    HUB, statements.Fusion(round.number, self.state.current_uploads, GRAPH, GRAPH)
                )
        upload_records = self.state.upload_records.values()
        return {
            each.member: each.fate for each in upload_records if each.round == self.state.rounds
        }

    def cosign(self, names):
        self.records[-1].signatures.update({n: identity(n).sign(self.state.head) for n in names})

    @property
    def keys(self):
        return {name: identity(name).signing_key for name in self.state.members}

    @property
    def last(self):
        return self.records[-1].entry.claim.statement


@pytest.fixture
def founded():
    def found(names):
        book = Book()
        book.say(HUB, book.state.genesis)
        for name in names:
            book.invite(name, by=HUB if name == names[0] else names[0])
            book.join(name)
        book.share(names[0], names)
        return book

    return found


@pytest.fixture
def book(founded):
    return founded("abcd")
