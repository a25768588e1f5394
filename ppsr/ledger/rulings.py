"""The hub's part: the paper's proof of recommendation server (section 4.2.3).

The hub chooses when to speak, but not what to say. `next_ruling` works that out from the entries
so far, and every member holds the hub to it.
"""

from ppsr.ledger import rules, statements
from ppsr.ledger.state import CREDIT, PENALTY, Adopted, Round, State, Status, can_convict, is_quorum
from ppsr.ledger.statements import Closing, Decision, Fate, Outcome, Phase, Rollback, Violation


def next_ruling(state: State) -> statements.HubStatement | None:
    """None if a fusion is due, or if no round can open until the members have a key."""
    if state.due_rulings:
        return state.due_rulings[0]
    if (round := state.round) is None:
        may_open = state.active and not state.keyless
        return due_rollback(state) or (
            statements.Opening(state.rounds + 1, state.active) if may_open else None
        )
    if round.phase is Phase.CLOSE:
        return Closing(round.number, _outcome_of_endorsements(state, round))
    if round.phase is not Phase.FUSE:
        return statements.Cutoff(round.number, round.phase, state.awaited)
    if not round.had_quorum and not _accepted_any(state, round):
        return Closing(round.number, Outcome.NO_QUORUM)
    if state.current_uploads in ({}, state.adopted and state.adopted.fusion.uploads):
        return Closing(round.number, Outcome.UNCHANGED)
    return None


def due_rollback(state: State) -> Rollback | None:
    """The rollback of the first accepted upload that enough members dispute."""
    for upload, record in state.upload_records.items():
        disputers = sorted(set(record.disputers).intersection(state.active))
        if record.fate is Fate.ACCEPTED and can_convict(disputers, state.active):
            return Rollback(record.round, record.member, upload, disputers, list(record.fused_in))
    return None


def fate_by_votes(yes: list[str], no: list[str], members: list[str]) -> Fate:
    """What becomes of an upload with these votes. Its source is among those who say yes."""
    if is_quorum(yes, members):
        return Fate.ACCEPTED
    is_rejected = is_quorum(yes + no, members) and can_convict(no, members)
    return Fate.REJECTED if is_rejected else Fate.UNDECIDED


def apply(state: State, statement: statements.HubStatement) -> None:
    """Changes the state by a hub's statement, if it is the one that the rules give."""
    expected, round = next_ruling(state), state.round
    if round and expected is None:
        _fuse(state, round, statement)
        return
    if statement != expected:
        raise Violation(f"The hub's ruling does not follow. The rules give {expected}.")
    state.due_rulings = state.due_rulings[1:]
    match statement:
        case statements.Opening():
            state.rounds += 1
            state.round = Round(statement.round, statement.members)
        case statements.Cutoff() if round:
            _end_phase(state, round, statement.absent)
        case Decision():
            _settle(state, statement)
        case statements.Credit():
            state.members[statement.member].credit += statement.amount
        case statements.Penalty():
            _penalise(state, statement)
        case statements.Suspension():
            rules.remove(state, statement.member, Status.SUSPENDED)
        case statements.Expulsion():
            rules.remove(state, statement.member, Status.EXPELLED)
        case Closing() if round:
            _close(state, round, statement.outcome)
        case Rollback():
            _roll_back(state, statement)


def _fuse(state: State, round: Round, statement: statements.HubStatement) -> None:
    if statement == Closing(round.number, Outcome.FAILED):
        state.round = None
    elif (
        isinstance(statement, statements.Fusion)
        and statement.round == round.number
        and statement.uploads == state.current_uploads
    ):
        round.fusion, round.phase = statement, Phase.ENDORSE
    else:
        raise Violation("What is due is a fusion of exactly the uploads that stand.")


def _end_phase(state: State, round: Round, absent: list[str]) -> None:
    present = [name for name in round.members if name in state.active and name not in absent]
    round.had_quorum &= is_quorum(present, round.members)
    round.heard = []
    if round.phase is Phase.UPLOAD and round.uploads:
        round.phase = Phase.VOTE
    elif round.phase is Phase.VOTE and (challenges := _challenges(round)):
        round.second_votes = {challenge.member: {} for challenge in challenges}
        round.phase, state.due_rulings = Phase.ANSWER, [*challenges]
    elif round.phase is Phase.ANSWER:
        round.phase = Phase.SECOND_VOTE
    elif round.phase is Phase.ENDORSE:
        round.phase = Phase.CLOSE
    else:
        state.due_rulings = [_decision(round, source) for source in sorted(round.uploads)]
        round.phase = Phase.FUSE


def _challenges(round: Round) -> list[statements.Challenge]:
    return [
        statements.Challenge(round.number, source, round.uploads[source], doubters)
        for source, votes in sorted(round.votes.items())
        if (doubters := sorted(voter for voter, vote in votes.items() if not vote.accept))
    ]


def _decision(round: Round, source: str) -> Decision:
    votes = round.second_votes.get(source, round.votes[source])
    yes = sorted([source, *(voter for voter, vote in votes.items() if vote.accept)])
    no = sorted(voter for voter, vote in votes.items() if not vote.accept)
    fate = fate_by_votes(yes, no, round.members)
    return Decision(round.number, source, round.uploads[source], fate, yes, no)


def _settle(state: State, decision: Decision) -> None:
    state.upload_records[decision.upload].fate = decision.fate
    if decision.fate is Fate.ACCEPTED:
        state.due_rulings.insert(0, statements.Credit(decision.round, decision.member, CREDIT))
    elif decision.fate is Fate.REJECTED:
        state.due_rulings.insert(0, statements.Penalty(decision.round, decision.member, PENALTY))
    elif state.round:
        state.round.had_quorum = False


def _penalise(state: State, penalty: statements.Penalty) -> None:
    member = state.members[penalty.member]
    member.deposit = max(member.deposit - penalty.amount, 0)
    if member.deposit == 0 and member.status is Status.ACTIVE:
        state.due_rulings.insert(0, statements.Suspension(penalty.round, penalty.member))


def _accepted_any(state: State, round: Round) -> bool:
    return any(
        state.upload_records[upload].fate is Fate.ACCEPTED for upload in round.uploads.values()
    )


def _outcome_of_endorsements(state: State, round: Round) -> Outcome:
    # Those removed during the round can no longer answer, and will not serve the result.
    remaining = [name for name in round.members if name in state.active]
    heard = [name for name in remaining if name in round.endorsements]
    if is_quorum([name for name in heard if round.endorsements[name]], remaining):
        return Outcome.FUSED
    return Outcome.REFUSED if is_quorum(heard, remaining) else Outcome.NO_QUORUM


def _close(state: State, round: Round, outcome: Outcome) -> None:
    if outcome is Outcome.FUSED and round.fusion:
        state.adopted = Adopted(round.fusion, len(state.key_versions), state.size + 1)
        for upload in round.fusion.uploads.values():
            state.upload_records[upload].fused_in.append(round.number)
    state.round = None


def _roll_back(state: State, rollback: Rollback) -> None:
    state.upload_records[rollback.upload].fate = Fate.ROLLED_BACK
    state.members[rollback.member].credit -= CREDIT
    state.due_rulings = [statements.Penalty(rollback.round, rollback.member, PENALTY)]
    if state.adopted and rollback.upload in state.adopted.fusion.uploads.values():
        state.adopted = None
