"""Step 0: taking in a partner's epoch. Any message may come again, and then changes nothing.

No request waits for cryptography. Where a message needs some, its function returns the job.
"""

from collections.abc import Sequence
from uuid import UUID

from django.db import transaction

from osn_provider.exchange import panels
from osn_provider.models import Epoch, EpochStep, Link, Member, Partner
from ppsr.exchange import messages
from ppsr.exchange.commitments import Bases
from ppsr.exchange.key_proofs import verify_key
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.row_proofs import Statement, proved_row_bytes, verify_rows
from ppsr.exchange.terms import ExchangeError, Method
from ppsr_party.api.problems import Problem
from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key
from workers import jobs
from workers.jobs import Lease
from workers.models import Job, Priority, Queue

STEP_JOB = "check epoch"
# About a second of the partner's proving, so that an exchange never waits long for its worker.
CHUNK_ROWS = 128
_BASES, _KEY = "bases", "key"


@transaction.atomic
def accept_offer(*, partner: Partner, reference: UUID, offer: messages.Offer) -> Job | None:
    panels.check_method(partner, offer.method)
    panels.check_size(partner, offer.method, offer.panel_size, offer.modulus)
    terms = {"panel_size": offer.panel_size, "modulus": offer.modulus, "method": offer.method}
    is_direct = offer.method == Method.DIRECT
    panels.lock(partner)
    epoch, created = Epoch.objects.get_or_create(
        partner=partner,
        reference=reference,
        defaults=terms | {"chunk_size": messages.LARGEST_CHUNK if is_direct else CHUNK_ROWS},
    )
    if created:
        # One arriving epoch and one serving epoch bound what a partner can store.
        panels.replace_others(epoch, Epoch.State.ARRIVING)
    elif any(getattr(epoch, name) != value for name, value in terms.items()):
        raise Problem(409, "changed", "That epoch was offered on other terms.")
    return None if is_direct or epoch.bases_id else _queue(epoch, _BASES, b"")


@transaction.atomic
def accept_key_proof(*, partner: Partner, reference: UUID, proof: messages.KeyProof) -> Job | None:
    epoch = _locked(partner, reference)
    if epoch.bases_id is None:
        raise Problem(409, "out_of_order", "That epoch has no bases to prove a key on.")
    return None if epoch.is_key_proved else _queue(epoch, _KEY, proof.encode())


@transaction.atomic
def accept_members(
    *, partner: Partner, reference: UUID, chunk: int, members: messages.Members
) -> Job | None:
    """Keeps no id that has not consented, and does not say which those are."""
    epoch = _locked(partner, reference)
    count = min(epoch.chunk_size, epoch.panel_size - chunk * epoch.chunk_size)
    row_bytes = 0
    if epoch.method == Method.STORED_ROWS:
        if not epoch.is_key_proved:
            raise Problem(409, "out_of_order", "That epoch's key has not been proved.")
        statement = _statement(epoch)
        row_bytes = proved_row_bytes(statement.key, statement.bases)
    if count < 1 or len(members.social_ids) != count or len(members.rows) != count * row_bytes:
        raise Problem(400, "bad_message", "That chunk does not fit the epoch's panel.")
    if chunk in epoch.received_chunks:
        return None
    consenting = Link.objects.filter(partner=partner, social_id__in=members.social_ids)
    known = dict(consenting.values_list("social_id", "pk"))
    links = [known.get(social_id or "") for social_id in members.social_ids]
    if row_bytes:
        return _queue(epoch, str(chunk), members.rows, links)
    _store(epoch, chunk, links, [b""] * count)
    return None


@transaction.atomic
def activate(*, partner: Partner, reference: UUID) -> None:
    panels.lock(partner)
    epoch = _locked(partner, reference)
    if epoch.state == Epoch.State.SERVING:
        return
    if len(epoch.received_chunks) < epoch.chunks:
        raise Problem(409, "incomplete", "Some chunks of that epoch have not arrived.")
    panels.require_room_to_hide(partner, epoch.member_set.count())
    epoch.state = Epoch.State.SERVING
    epoch.save(update_fields=["state"])
    panels.replace_others(epoch, Epoch.State.SERVING)


def run_step(lease: Lease) -> None:
    """Makes the bases, or verifies a proof. One that fails is the result's `refusal`."""
    steps = EpochStep.objects.filter(job=lease.job)
    if (step := steps.select_related("epoch").first()) is None:
        lease.finish()
        return
    row = Epoch.objects.filter(pk=step.epoch_id)
    rows: list[bytes] = []
    changes: dict[str, object] = {}
    try:
        if step.name == _BASES:
            changes["bases"] = keyring.current(Key.Purpose.BASES)
        elif step.name == _KEY:
            statement, proof = (
                _statement(step.epoch),
                messages.decode(messages.KeyProof, bytes(step.body)),
            )
            verify_key(statement.key, statement.bases, proof.blum_proof, proof.factors_proof)
            changes["is_key_proved"] = True
        else:
            statement = _statement(step.epoch)
            proved = statement.decode(bytes(step.body), len(step.links))
            verify_rows(statement, int(step.name) * step.epoch.chunk_size, proved)
            rows = [statement.key.encode_ciphertexts([each.C]) for each in proved]
    except ExchangeError as error:
        changes["refusal"] = str(error)
    with lease.finishing() as result:
        if (epoch := row.select_for_update(no_key=True).first()) and rows:
            _store(epoch, int(step.name), step.links, rows)
        if changes:
            row.update(**changes)
        steps.delete()
        result["refusal"] = changes.get("refusal")


def _store(epoch: Epoch, chunk: int, links: Sequence[int | None], rows: Sequence[bytes]) -> None:
    """The epoch is locked. The links are too, so that none is withdrawn half way."""
    present = Link.objects.filter(pk__in=links).order_by("pk").select_for_update(no_key=True)
    consenting = set(present.values_list("pk", flat=True))
    members = [
        Member(epoch=epoch, position=position, link_id=link, row=row)
        for position, (link, row) in enumerate(
            zip(links, rows, strict=True), chunk * epoch.chunk_size
        )
        if link in consenting
    ]
    Member.objects.bulk_create(members, ignore_conflicts=True)
    epoch.received_chunks.append(chunk)
    epoch.save(update_fields=["received_chunks"])


def _queue(epoch: Epoch, name: str, body: bytes, links: Sequence[int | None] = ()) -> Job:
    steps = EpochStep.objects.filter(epoch=epoch, name=name)
    if step := steps.filter(job__finished_at=None).select_related("job").defer("body").first():
        return step.job
    steps.delete()
    job = jobs.enqueue(STEP_JOB, queue=Queue.EXCHANGE, priority=Priority.BACKLOG)
    EpochStep.objects.create(epoch=epoch, name=name, body=body, links=list(links), job=job)
    return job


def _statement(epoch: Epoch) -> Statement:
    assert epoch.bases
    bases = Bases.from_bytes(bytes(epoch.bases.public))
    return Statement(PublicKey.from_bytes(epoch.modulus), bases, epoch.reference.bytes)


def _locked(partner: Partner, reference: UUID) -> Epoch:
    epochs = Epoch.objects.select_for_update(no_key=True).exclude(state=Epoch.State.REPLACED)
    if epoch := epochs.filter(partner=partner, reference=reference).first():
        return epoch
    raise Problem(404, "unknown_epoch", "That epoch was never offered, or has been replaced.")
