"""What the ledger asks of this member next. Any duty can be cut short and done again."""

import secrets
from collections.abc import Callable

import msgspec

from federation import messages
from federation.member import draws, fusions, keys
from federation.member.turn import Turn
from ppsr.federation import challenges, checks
from ppsr.federation.data import Holdings
from ppsr.federation.terms import FederationError
from ppsr.ledger import signing
from ppsr.ledger.statements import (
    MOST_DOUBTS,
    Answer,
    Ballot,
    Endorsement,
    Pass,
    Phase,
    Share,
    Upload,
    Vote,
    as_text,
    decode,
)

Duty = Callable[[Turn], None]


def next_duty(turn: Turn) -> Duty | None:
    state = turn.state
    if not turn.membership.poll_at or turn.name not in state.active:
        return None
    if fusions.is_due(turn):
        return serve
    if turn.name in state.awaited:
        by_phase = {Phase.UPLOAD: upload, Phase.ANSWER: answer, Phase.ENDORSE: endorse}
        return by_phase.get(turn.round.phase, vote)
    if state.live_epoch and turn.name in state.keyless:
        return None
    if state.live_epoch and turn.members_key():
        return share_key if state.keyless else None
    return None if state.round else make_key


def make_key(turn: Turn) -> None:
    """Every member tries, and the first to reach the ledger wins."""
    key = secrets.token_bytes(keys.KEY_BYTES)
    _share(turn, key, len(turn.state.epochs) + 1, turn.state.active)


def share_key(turn: Turn) -> None:
    if key := turn.members_key():
        _share(turn, key, len(turn.state.epochs), turn.state.keyless)


def upload(turn: Turn) -> None:
    try:
        content = draws.offer(
            state=turn.state, terms=turn.terms, data=turn.data, own=turn.holdings()
        )
    except draws.NothingNew as reason:
        turn.hub.submit(Pass(turn.round.number, as_text(reason)))
    else:
        turn.hub.submit(Upload(turn.round.number, signing.digest(content)), content)


def vote(turn: Turn) -> None:
    round, own = turn.round, turn.holdings()
    votes = {source: _vote_on(turn, source, own) for source in round.on_ballot(turn.name)}
    turn.hub.submit(Ballot(round.number, round.phase, votes))


def answer(turn: Turn) -> None:
    """From the noisy upload alone: exact counts would give users away."""
    sent = turn.download(turn.round.uploads[turn.name])
    content = msgspec.json.encode(challenges.answer(sent, _doubted_cells(turn, turn.name)))
    turn.hub.submit(Answer(turn.round.number, signing.digest(content)), content)


def endorse(turn: Turn) -> None:
    assert turn.round.fusion is not None
    refusal = fusions.check(turn, turn.round.fusion, len(turn.state.epochs))
    turn.hub.submit(Endorsement(turn.round.number, not refusal, as_text(refusal)))


def serve(turn: Turn) -> None:
    adopted = turn.state.adopted
    if adopted and not fusions.check(turn, adopted.fusion, adopted.epoch):
        fusions.publish(adopted)


def _share(turn: Turn, key: bytes, epoch: int, names: list[str]) -> None:
    members = turn.state.members
    envelopes = {name: signing.enclose(key, members[name].envelope_key) for name in names}
    turn.hub.submit(Share(epoch, signing.commitment_to(key), envelopes))


def _vote_on(turn: Turn, source: str, own: Holdings) -> Vote:
    try:
        sent = turn.download(turn.round.uploads[source])
        if turn.round.phase is Phase.VOTE:
            verdict = checks.check(sent, own)
        else:
            cells = _doubted_cells(turn, source)
            verdict = challenges.judge(sent, cells, _answer_of(turn, source), own)
    except FederationError as error:
        return Vote(False, as_text(error), [])
    return Vote(verdict.accept, as_text(verdict.reason), list(verdict.cells[:MOST_DOUBTS]))


def _doubted_cells(turn: Turn, source: str) -> list[str]:
    """Each doubter gets an equal part, so that none can crowd out another's questions."""
    doubts = [vote.doubts for vote in turn.round.votes[source].values() if not vote.accept]
    return sorted(
        {cell for each in doubts for cell in each[: challenges.MOST_CELLS // len(doubts)]}
    )


def _answer_of(turn: Turn, source: str) -> messages.Answers | None:
    if digest := turn.round.answers.get(source):
        return decode(messages.Answers, turn.hub.file(digest, messages.ANSWER_BYTES))
    return None
