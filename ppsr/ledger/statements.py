"""Everything that can stand in the ledger. Statistics and models are there only by digest."""

from enum import StrEnum
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta


class Violation(Exception):
    """A signature, a proof or one of the ledger's rules does not hold. The message says which."""


HUB = "hub"
MOST_MEMBERS = 32
REASON_CHARACTERS = 400
MOST_DOUBTS = 50

NAME_PATTERN = r"\A[a-z][a-z0-9-]{0,29}\Z"
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
PublicKey = Digest
Signature = Annotated[str, Meta(pattern=r"\A[0-9a-f]{128}\Z")]
Envelope = Annotated[str, Meta(pattern=r"\A[0-9a-f]{160}\Z")]
Cell = Annotated[str, Meta(pattern=r"\A[!-~]{1,80}\Z")]
Number = Annotated[int, Meta(ge=0, lt=2**31)]
Seconds = Annotated[int, Meta(ge=0, lt=2**36)]
# Text is shown in other parties' terminals.
_PRINTABLE = r"\A[^\x00-\x1f\x7f-\x9f]*\Z"
Text = Annotated[str, Meta(max_length=REASON_CHARACTERS, pattern=_PRINTABLE)]
_PER_MEMBER = Meta(max_length=MOST_MEMBERS)
Names = Annotated[list[Name], _PER_MEMBER]
Signatures = Annotated[dict[Name, Signature], Meta(max_length=MOST_MEMBERS + 1)]


class Phase(StrEnum):
    UPLOAD = "upload"
    VOTE = "vote"
    ANSWER = "answer"
    SECOND_VOTE = "second vote"
    FUSE = "fuse"
    ENDORSE = "endorse"
    CLOSE = "close"


class Fate(StrEnum):
    PENDING = "pending"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    UNDECIDED = "undecided"
    ROLLED_BACK = "rolled back"


class Outcome(StrEnum):
    FUSED = "fused"
    UNCHANGED = "unchanged"
    NO_QUORUM = "no quorum"
    REFUSED = "fusion refused"
    FAILED = "fusion failed"


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Tagged(Strict, frozen=True, tag_field="kind", tag=str.lower):
    pass


# Joining and leaving


class Genesis(Tagged, frozen=True):
    """The first entry. Its digest is the federation's id."""

    version: Literal[1]
    name: Text
    hub_key: PublicKey
    # The shared columns, and the ranges of those that hold numbers.
    terms: Annotated[str, Meta(max_length=4000, pattern=_PRINTABLE)]


class Invite(Tagged, frozen=True):
    """Whoever holds the private half of `key` may join as `member`."""

    member: Name
    key: PublicKey


class Join(Tagged, frozen=True):
    """Signed with the invitation's key."""

    signing_key: PublicKey
    envelope_key: PublicKey


class Leave(Tagged, frozen=True):
    pass


class Expel(Tagged, frozen=True):
    """A vote to end another's membership."""

    member: Name
    reason: Text


class Share(Tagged, frozen=True):
    """One version of the members' key, in an envelope for each member that lacks it."""

    key_version: Number = msgspec.field(name="epoch")
    commitment: Digest
    envelopes: Annotated[dict[Name, Envelope], _PER_MEMBER]


# What members say in a round


class Upload(Tagged, frozen=True, omit_defaults=True):
    round: Number
    upload: Digest
    # Of the file. The first release wrote none, and its entries must keep their bytes.
    format: Number = 1


class Pass(Tagged, frozen=True):
    """No new upload in this round. An earlier accepted one stands."""

    round: Number
    reason: Text


class Vote(Strict, frozen=True):
    accept: bool
    reason: Text
    # The cells that the source is asked about.
    doubts: Annotated[list[Cell], Meta(max_length=MOST_DOUBTS)]


class Ballot(Tagged, frozen=True):
    round: Number
    phase: Phase
    # By the upload's source.
    votes: Annotated[dict[Name, Vote], _PER_MEMBER]


class Answer(Tagged, frozen=True):
    round: Number
    answer: Digest


class Endorsement(Tagged, frozen=True):
    """Whether the member's own fusion of the uploads came out as the hub's."""

    round: Number
    agrees: bool
    reason: Text


class Dispute(Tagged, frozen=True):
    """A call to roll an accepted upload back."""

    upload: Digest
    reason: Text


# What the hub says. All but the digests in a Fusion follow from the entries before.


class Opening(Tagged, frozen=True):
    round: Number
    members: Names


class Cutoff(Tagged, frozen=True):
    """The end of a phase."""

    round: Number
    phase: Phase
    absent: Names


class Challenge(Tagged, frozen=True):
    round: Number
    member: Name
    upload: Digest
    doubters: Names


class Decision(Tagged, frozen=True):
    round: Number
    member: Name
    upload: Digest
    fate: Fate
    yes: Names
    no: Names


class Credit(Tagged, frozen=True):
    round: Number
    member: Name
    amount: Number


class Penalty(Tagged, frozen=True):
    round: Number
    member: Name
    amount: Number


class Suspension(Tagged, frozen=True):
    round: Number
    member: Name


class Expulsion(Tagged, frozen=True):
    member: Name
    voters: Names


class Fusion(Tagged, frozen=True):
    round: Number
    uploads: Annotated[dict[Name, Digest], _PER_MEMBER]
    graph: Digest
    model: Digest


class Closing(Tagged, frozen=True):
    round: Number
    outcome: Outcome


class Rollback(Tagged, frozen=True):
    """`round` is the one that accepted the upload, and `fused_in` those that it went into."""

    round: Number
    member: Name
    upload: Digest
    disputers: list[Name]
    fused_in: list[Number]


RoundStatement = Upload | Pass | Ballot | Answer | Endorsement
MemberStatement = Invite | Join | Leave | Expel | Share | Dispute | RoundStatement
Ruling = Challenge | Decision | Credit | Penalty | Suspension | Expulsion
HubStatement = Genesis | Opening | Cutoff | Ruling | Fusion | Closing | Rollback
Statement = MemberStatement | HubStatement


class Claim(Tagged, frozen=True):
    """What an author signs. `seen` is the size of its replica, so no claim can be entered twice."""

    federation: Digest
    author: Name
    seen: Number
    statement: Statement


class Entry(Strict, frozen=True):
    """A leaf of the tree. The hub adds the index and the time."""

    index: Number
    time: Seconds
    claim: Claim
    signature: Signature


class Head(Tagged, frozen=True):
    federation: Digest
    size: Number
    root: Digest


class Record(Strict, frozen=True):
    """An entry, with the signatures on the head that it ends: the hub's, and any member's."""

    entry: Entry
    signatures: Signatures


Decoded = TypeVar("Decoded")


def decode(kind: type[Decoded], data: bytes | str) -> Decoded:
    """Reads JSON from another party, and raises a `Violation` unless it fits the type."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = ascii(str(error)[:200])[1:-1]
        raise Violation(f"Not a valid {kind.__name__.lower()}: {cause}.") from None


def as_text(value: object) -> str:
    """Cut down to what a `Text` field takes."""
    return "".join(filter(str.isprintable, " ".join(str(value).split())))[:REASON_CHARACTERS]
