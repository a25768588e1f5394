"""The rules for what members say: joining, leaving, sharing the key, and their part in a round."""

from ppsr.ledger import signing, statements
from ppsr.ledger.state import (
    KeyVersion,
    Member,
    OpenInvite,
    Round,
    State,
    Status,
    UploadRecord,
    is_quorum,
)
from ppsr.ledger.statements import HUB, MOST_MEMBERS, Entry, Fate, Phase, Share, Violation

INVITE_SECONDS = 14 * 24 * 3600
EXPEL_SECONDS = 30 * 24 * 3600


def invite(state: State, entry: Entry, statement: statements.Invite) -> None:
    """Opens an invitation for a name that no member has had."""
    author = entry.claim.author
    # A hub that could invite would invite itself, and be handed the members' key.
    if author == HUB and state.members:
        raise Violation("The hub invites only the founder. After that, members invite.")
    if statement.member == HUB or statement.member in state.members:
        raise Violation(f"The name {statement.member} is taken.")
    state.invites[statement.member] = OpenInvite(statement.key, author, entry.time + INVITE_SECONDS)


def join(state: State, entry: Entry, statement: statements.Join) -> None:
    """Turns an open invitation into an active member."""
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
    """Ends a membership. The key that the member held is retired."""
    state.members[name].status = status
    state.members[name].last_entry = state.size
    _withdraw_invites(state, name)
    if state.current_key and name in state.current_key.envelopes:
        state.current_key.is_retired = True


def vote_to_expel(state: State, entry: Entry, statement: statements.Expel) -> None:
    """Records the vote. With more than two thirds of the others, and two, the expulsion is due."""
    author, others = entry.claim.author, [name for name in state.active if name != statement.member]
    if statement.member not in state.active or author not in others:
        raise Violation("Only another active member can be expelled.")
    votes = state.members[statement.member].votes_to_expel
    votes[author] = entry.time
    voters = [
        name for name in others if name in votes and entry.time - votes[name] <= EXPEL_SECONDS
    ]
    if len(voters) >= 2 and is_quorum(voters, others):
        state.due_rulings = [statements.Expulsion(statement.member, voters)]


def share(state: State, author: str, statement: Share) -> None:
    """Hands the current key to newcomers, or starts the next version with a new one."""
    recipients = sorted(statement.envelopes)
    if statement.key_version == len(state.key_versions) + 1:
        if state.round:
            raise Violation("The key cannot change during a round.")
        if recipients != state.active:
            raise Violation("A new key goes to all the active members, and to no one else.")
        if any(
            key_version.commitment == statement.commitment for key_version in state.key_versions
        ):
            raise Violation("That key has been used before.")
        state.key_versions.append(KeyVersion(statement.commitment, dict(statement.envelopes)))
        return
    key_version = state.current_key
    if not key_version or (statement.key_version, statement.commitment) != (
        len(state.key_versions),
        key_version.commitment,
    ):
        raise Violation("That is not the live key.")
    if author not in key_version.envelopes or not recipients or recipients != state.keyless:
        raise Violation("A holder shares the key with exactly the members that lack it.")
    key_version.envelopes |= statement.envelopes


def _withdraw_invites(state: State, inviter: str) -> None:
    state.invites = {name: each for name, each in state.invites.items() if each.inviter != inviter}


def take_part(state: State, author: str, statement: statements.RoundStatement) -> None:
    """Records what a member says in the open round, if it is that member's turn and the phase's."""
    round = state.round
    if round is None or round.number != statement.round:
        raise Violation(f"Round {statement.round} is not open.")
    if author in round.heard:
        raise Violation(f"{author} has already spoken in the {round.phase} phase.")
    if author not in state.awaited:
        raise Violation(f"{author} has no say in the {round.phase} phase.")
    match statement, round.phase:
        case statements.Upload() as upload, Phase.UPLOAD:
            _file(state, round, author, upload)
        case statements.Pass(), Phase.UPLOAD:
            pass
        case statements.Ballot() as ballot, Phase.VOTE | Phase.SECOND_VOTE if (
            ballot.phase is round.phase
        ):
            _count(round, author, ballot)
        case statements.Answer() as answer, Phase.ANSWER:
            round.answers[author] = answer.answer
        case statements.Endorsement() as endorsement, Phase.ENDORSE:
            round.endorsements[author] = endorsement.agrees
        case _:
            raise Violation(f"Round {round.number} is in its {round.phase} phase.")
    round.heard.append(author)


def dispute(state: State, author: str, statement: statements.Dispute) -> None:
    """Records a member's call to roll an accepted upload back."""
    record = state.upload_records.get(statement.upload)
    if record is None or record.fate is not Fate.ACCEPTED:
        raise Violation("Only an accepted upload can be disputed.")
    if author in record.disputers:
        raise Violation(f"{author} has already disputed that upload.")
    record.disputers.append(author)


def _file(state: State, round: Round, author: str, statement: statements.Upload) -> None:
    upload = statement.upload
    earlier = state.upload_records.pop(upload, None)
    if earlier and (earlier.member, earlier.fate) != (author, Fate.UNDECIDED):
        raise Violation(f"That upload is a replay of {earlier.member}'s in round {earlier.round}.")
    state.upload_records[upload] = UploadRecord(
        author, round.number, len(state.key_versions), format=statement.format
    )
    round.uploads[author] = upload
    round.votes[author] = {}


def _count(round: Round, voter: str, ballot: statements.Ballot) -> None:
    if ballot.votes.keys() != set(round.on_ballot(voter)):
        raise Violation("A ballot has one vote on each upload in question, except the voter's own.")
    tally = round.votes if round.phase is Phase.VOTE else round.second_votes
    for source, vote in ballot.votes.items():
        tally[source][voter] = vote
