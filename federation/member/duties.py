"""What the ledger asks of this member next. Any duty can be cut short and done again."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import msgspec
from django.db import transaction

from federation import messages
from federation.member import draws, keys, results
from federation.member.context import Context
from federation.member.models import CheckedFusion, KeptFile, Membership
from ppsr.federation import checks, neighbourhood
from ppsr.federation.codes import NO_CODES
from ppsr.federation.graph import fuse
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.pooled import PooledModel
from ppsr.federation.support import limit_to_support
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Upload
from ppsr.ledger import signing, statements
from ppsr.ledger.state import Adopted
from ppsr.ledger.statements import MOST_DOUBTS, Fusion, Phase, Vote, as_text, decode

Duty = Callable[[Context], None]


def next_duty(context: Context) -> Duty | None:
    state = context.state
    if not context.membership.poll_at or context.name not in state.active:
        return None
    if _has_new_result(context):
        return serve
    if context.name in state.awaited:
        by_phase = {Phase.UPLOAD: upload, Phase.ANSWER: answer, Phase.ENDORSE: endorse}
        return by_phase.get(context.round.phase, vote)
    if state.current_key and context.name in state.keyless:
        return None
    if state.current_key and context.members_key():
        return share_key if state.keyless else None
    return None if state.round else make_key


def make_key(context: Context) -> None:
    """Every member tries, and the first to reach the ledger wins."""
    key = secrets.token_bytes(keys.KEY_BYTES)
    _share(context, key, len(context.state.key_versions) + 1, context.state.active)


def share_key(context: Context) -> None:
    if key := context.members_key():
        _share(context, key, len(context.state.key_versions), context.state.keyless)


def upload(context: Context) -> None:
    try:
        content = draws.offer(context)
    except draws.NothingNew as reason:
        context.hub.submit(statements.Pass(context.round.number, as_text(reason)))
    else:
        digest = signing.digest(content)
        context.hub.submit(statements.Upload(context.round.number, digest, Upload.VERSION), content)


def vote(context: Context) -> None:
    """From the members' uploads and this one's catalogue. No user or like is read."""
    round, latest = context.round, _latest_uploads(context)
    own = checks.clearest(latest.pop(context.name)) if context.name in latest else None
    catalogue = draws.catalogue_of(own, context.coding()) if own else NO_CODES
    evidence = checks.Evidence(context.terms, context.coding(), own, catalogue)
    votes = {
        source: _vote_on(context, source, latest, evidence)
        for source in round.on_ballot(context.name)
    }
    context.hub.submit(statements.Ballot(round.number, round.phase, votes))


def answer(context: Context) -> None:
    """From the noisy upload alone: exact counts would give users away."""
    digest, cells = context.round.uploads[context.name], _doubted_cells(context, context.name)
    given = {} if context.is_outdated(digest) else checks.answer(context.download(digest), cells)
    content = msgspec.json.encode(given)
    context.hub.submit(statements.Answer(context.round.number, signing.digest(content)), content)


def endorse(context: Context) -> None:
    assert context.round.fusion is not None
    refusal = _check_fusion(context, context.round.fusion, len(context.state.key_versions))
    context.hub.submit(statements.Endorsement(context.round.number, not refusal, as_text(refusal)))


def serve(context: Context) -> None:
    adopted = context.state.result
    if adopted and not _check_fusion(context, adopted.fusion, adopted.key_version):
        _publish(adopted)


def _share(context: Context, key: bytes, key_version: int, names: list[str]) -> None:
    members = context.state.members
    envelopes = {name: signing.enclose(key, members[name].envelope_key) for name in names}
    context.hub.submit(statements.Share(key_version, signing.commitment_to(key), envelopes))


def _latest_uploads(context: Context) -> dict[str, Upload]:
    """Each member's upload of this round, or else the one that stands, if it can be read."""
    uploads = {}
    for name, digest in (context.state.current_uploads | context.round.uploads).items():
        with suppress(FederationError):
            uploads[name] = context.download(digest)
    return uploads


def _vote_on(
    context: Context, source: str, latest: dict[str, Upload], evidence: checks.Evidence
) -> Vote:
    digest = context.round.uploads[source]
    if context.is_outdated(digest):
        # The round was open during the upgrade. A vote against would cost an honest member.
        return Vote(True, checks.NOTHING_AGAINST, [])
    evidence = replace(evidence, others=[each for name, each in latest.items() if name != source])
    try:
        # One that could not be read fails again here, and the error is the vote's reason.
        sent = latest.get(source) or context.download(digest)
        if context.round.phase is Phase.VOTE:
            verdict = checks.check(sent, evidence)
        else:
            cells = _doubted_cells(context, source)
            verdict = checks.judge(sent, cells, _answer_of(context, source), evidence)
    except FederationError as error:
        return Vote(False, as_text(error), [])
    return Vote(verdict.accept, as_text(verdict.reason), list(verdict.cells[:MOST_DOUBTS]))


def _doubted_cells(context: Context, source: str) -> list[str]:
    """Each doubter gets an equal part, so that none can crowd out another's questions."""
    doubts = [vote.doubts for vote in context.round.votes[source].values() if not vote.accept]
    return sorted({cell for each in doubts for cell in each[: checks.MOST_CELLS // len(doubts)]})


def _answer_of(context: Context, source: str) -> messages.Answers | None:
    if digest := context.round.answers.get(source):
        return decode(messages.Answers, context.hub.file(digest, messages.ANSWER_BYTES))
    return None


def _has_new_result(context: Context) -> bool:
    """Whether a co-signed head holds a result that this member has yet to take up."""
    adopted = context.state.result
    if adopted is None or context.membership.cosigned_size < adopted.size:
        return False
    if any(map(context.is_outdated, adopted.fusion.uploads.values())):
        return False
    waiting = {"is_served": False, "refusal": ""}
    settled = CheckedFusion.objects.filter(round=adopted.fusion.round).exclude(**waiting)
    return not settled.exists() and context.members_key(adopted.key_version) is not None


def _check_fusion(context: Context, fusion: Fusion, key_version: int) -> str:
    """Stores the result, ready to serve, or else returns why not."""
    checked = CheckedFusion.objects.filter(round=fusion.round).values_list("refusal", flat=True)
    if (refusal := checked.first()) is not None:
        return refusal
    try:
        _store(context, fusion, key_version)
    except FederationError as error:
        CheckedFusion(round=fusion.round, refusal=str(error)).save()
        return str(error)
    return ""


@transaction.atomic
def _publish(adopted: Adopted) -> None:
    # While the result was being checked, it may have been withdrawn, or this member have left.
    membership = Membership.current(locked=True)
    if membership.poll_at and membership.state().result == adopted:
        results.publish(adopted.fusion.round)


def _store(context: Context, fusion: Fusion, key_version: int) -> None:
    uploads = {name: context.download(digest) for name, digest in fusion.uploads.items()}
    graph = fuse(uploads)
    encoded = graph.encode()
    if signing.digest(encoded) != fusion.graph:
        raise FederationError("The hub's graph is not the fusion of the uploads that it names.")
    model = context.hub.file(fusion.model, Network.LIMIT)
    pooled = limit_to_support(PooledModel.build(graph, Network.decode(model)), uploads).encode()
    for content in (encoded, model, *(each.encode() for each in uploads.values())):
        KeptFile.keep(content, fusion.round)
    own = context.coded_data(key_version)
    results.store(
        results.Result(fusion.round, context.name, context.terms, own.keys, pooled),
        graph=encoded,
        names=msgspec.msgpack.encode(neighbourhood.names_in(graph, own)),
    )
