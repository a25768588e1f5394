"""The rules for what members say in a round, and about its uploads later."""

from ppsr.ledger.errors import Violation
from ppsr.ledger.state import Filing, Round, State
from ppsr.ledger.statements import (
    Answer,
    Ballot,
    Dispute,
    Endorsement,
    Fate,
    Pass,
    Phase,
    Upload,
)


def hear(
    state: State, author: str, statement: Upload | Pass | Ballot | Answer | Endorsement
) -> None:
    round = state.round
    if round is None or round.number != statement.round:
        raise Violation(f"Round {statement.round} is not open.")
    if author in round.heard:
        raise Violation(f"{author} has already spoken in the {round.phase} phase.")
    if author not in state.awaited:
        raise Violation(f"{author} has no say in the {round.phase} phase.")
    match statement, round.phase:
        case Upload() as upload, Phase.UPLOAD:
            _file(state, round, author, upload.upload)
        case Pass(), Phase.UPLOAD:
            pass
        case Ballot() as ballot, Phase.VOTE | Phase.SECOND_VOTE if ballot.phase is round.phase:
            _count(round, author, ballot)
        case Answer() as answer, Phase.ANSWER:
            round.answers[author] = answer.answer
        case Endorsement() as endorsement, Phase.ENDORSE:
            round.endorsements[author] = endorsement.agrees
        case _:
            raise Violation(f"Round {round.number} is in its {round.phase} phase.")
    round.heard.append(author)


def dispute(state: State, author: str, statement: Dispute) -> None:
    filing = state.filings.get(statement.upload)
    if filing is None or filing.fate is not Fate.ACCEPTED:
        raise Violation("Only an accepted upload can be disputed.")
    if author in filing.disputers:
        raise Violation(f"{author} has already disputed that upload.")
    filing.disputers.append(author)


def _file(state: State, round: Round, author: str, upload: str) -> None:
    earlier = state.filings.pop(upload, None)
    if earlier and (earlier.member, earlier.fate) != (author, Fate.UNDECIDED):
        raise Violation(f"That upload is a replay of {earlier.member}'s in round {earlier.round}.")
    state.filings[upload] = Filing(author, round.number, len(state.epochs))
    round.uploads[author] = upload
    round.votes[author] = {}


def _count(round: Round, voter: str, ballot: Ballot) -> None:
    if ballot.votes.keys() != set(round.on_ballot(voter)):
        raise Violation("A ballot has one vote on each upload in question, except the voter's own.")
    tally = round.votes if round.phase is Phase.VOTE else round.second_votes
    for source, vote in ballot.votes.items():
        tally[source][voter] = vote
