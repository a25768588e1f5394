"""Where a federation stands after some entries. Every replica arrives at the same.

Replicas store this state, so a field that has been renamed keeps its stored `name`.
"""

from collections.abc import Collection, Sized
from enum import StrEnum

from msgspec import Struct, field

from ppsr.ledger import merkle
from ppsr.ledger.statements import (
    Fate,
    Fusion,
    Genesis,
    Head,
    Phase,
    Ruling,
    Vote,
)

DEPOSIT = 100
PENALTY = 50
CREDIT = 10
_ONCE_ACCEPTED = (Fate.ACCEPTED, Fate.ROLLED_BACK)


def is_quorum(some: Sized, everyone: Sized) -> bool:
    """Whether `some` are more than two thirds of `everyone`."""
    return 3 * len(some) > 2 * len(everyone)


def can_convict(accusers: Collection[str], everyone: Collection[str]) -> bool:
    """More than the third that may be lying, and never one member's word against another's."""
    return len(accusers) >= 2 and 3 * len(accusers) > len(everyone)


class Status(StrEnum):
    ACTIVE = "active"
    LEFT = "left"
    SUSPENDED = "suspended"
    EXPELLED = "expelled"


class Member(Struct):
    signing_key: str
    envelope_key: str
    # The index of its latest entry or, once it is gone, of the one that removed it.
    last_entry: int
    status: Status = Status.ACTIVE
    deposit: int = DEPOSIT
    credit: int = 0
    # When each member last voted to expel this one.
    votes_to_expel: dict[str, int] = {}


class OpenInvite(Struct):
    key: str
    inviter: str
    expires: int


class KeyVersion(Struct):
    """The life of one members' key."""

    commitment: str
    envelopes: dict[str, str]
    # Someone who holds it has left.
    is_retired: bool = field(default=False, name="is_spent")


class UploadRecord(Struct):
    """What became of an upload."""

    member: str
    round: int
    key_version: int = field(name="epoch")
    fate: Fate = Fate.PENDING
    disputers: list[str] = []
    fused_in: list[int] = []
    format: int = 1


class Round(Struct):
    number: int
    members: list[str]
    phase: Phase = Phase.UPLOAD
    # Who has spoken in this phase.
    heard: list[str] = []
    had_quorum: bool = True
    # These four are by the upload's source; its votes are then by voter.
    uploads: dict[str, str] = {}
    votes: dict[str, dict[str, Vote]] = {}
    second_votes: dict[str, dict[str, Vote]] = {}
    answers: dict[str, str] = {}
    fusion: Fusion | None = None
    endorsements: dict[str, bool] = {}

    def on_ballot(self, voter: str) -> list[str]:
        """The members on whose uploads it votes in this phase."""
        sources = self.votes if self.phase is Phase.VOTE else self.second_votes
        return [source for source in sources if source != voter]


class Adopted(Struct):
    fusion: Fusion
    key_version: int = field(name="epoch")
    # The size of the first head that covers it.
    size: int


class State(Struct):
    federation: str
    genesis: Genesis
    size: int = 0
    peaks: list[bytes] = []
    members: dict[str, Member] = {}
    invites: dict[str, OpenInvite] = {}
    key_versions: list[KeyVersion] = field(default_factory=list, name="epochs")
    # By digest, oldest first.
    upload_records: dict[str, UploadRecord] = field(default_factory=dict, name="filings")
    rounds: int = 0
    round: Round | None = None
    # The entries that must come next.
    due_rulings: list[Ruling] = field(default_factory=list, name="owed")
    adopted: Adopted | None = None

    @property
    def head(self) -> Head:
        """The tree's size and root, which is what parties sign."""
        return Head(self.federation, self.size, merkle.root_of_peaks(self.peaks).hex())

    @property
    def active(self) -> list[str]:
        """The names of the members that have neither left nor been removed."""
        return sorted(name for name, each in self.members.items() if each.status is Status.ACTIVE)

    @property
    def current_key(self) -> KeyVersion | None:
        """The newest members' key, unless someone who holds it has gone."""
        return (
            self.key_versions[-1]
            if self.key_versions and not self.key_versions[-1].is_retired
            else None
        )

    @property
    def keyless(self) -> list[str]:
        """The active members that lack the current key."""
        holders = self.current_key.envelopes if self.current_key else {}
        return [name for name in self.active if name not in holders]

    @property
    def current_uploads(self) -> dict[str, str]:
        """Each active member's latest accepted upload, under the newest key and format."""
        active, records = self.active, self.upload_records.values()
        newest = max((each.format for each in records if each.fate in _ONCE_ACCEPTED), default=1)
        return {
            record.member: upload
            for upload, record in self.upload_records.items()
            if record.fate is Fate.ACCEPTED
            and record.key_version == len(self.key_versions)
            and record.member in active
            and record.format == newest
        }

    @property
    def result(self) -> Adopted | None:
        """What members serve: the adopted fusion, for as long as all of its sources are members."""
        if self.adopted and set(self.adopted.fusion.uploads) <= set(self.active):
            return self.adopted
        return None

    @property
    def awaited(self) -> list[str]:
        """The members that have yet to speak in the open round's phase."""
        if (round := self.round) is None or round.phase in (Phase.FUSE, Phase.CLOSE):
            return []
        names = [name for name in self.active if name in round.members and name not in round.heard]
        if round.phase in (Phase.VOTE, Phase.SECOND_VOTE):
            return [name for name in names if round.on_ballot(name)]
        if round.phase is Phase.ANSWER:
            return [name for name in names if name in round.second_votes]
        return names
