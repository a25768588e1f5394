"""Step 0: taking in a partner's epoch, and the notices of who has left since.

Any message may come again, and then changes nothing.
"""

from collections import defaultdict
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from osn_provider.models import Epoch, Exchange, Link, Member, Partner
from ppsr.exchange import messages
from ppsr.exchange.packing import ciphertexts_needed
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.terms import ROW_SLOT_BITS, Method
from ppsr_party.api.problems import Problem
from ppsr_party.privacy import keyring
from ppsr_party.privacy.audit_log import Conversation
from ppsr_party.privacy.models import Key
from workers import jobs
from workers.jobs import Lease
from workers.models import Queue

DISCARD_JOB = "discard epochs"
# A few seconds of the partner's encryption, so that an exchange never waits long for its worker.
CHUNK_BYTES = 2**20


@transaction.atomic
def accept_offer(*, partner: Partner, reference: UUID, offer: messages.Offer) -> Epoch:
    method = next(filter(partner.allows, offer.methods), None)
    if method is None:
        raise Problem(422, "method_forbidden", f"Only the method {partner.method} is allowed.")
    row_bytes = _row_bytes(method, offer.modulus, offer.slots)
    _check_size(partner, method, offer.panel_size, row_bytes)
    terms = {"panel_size": offer.panel_size, "modulus": offer.modulus, "slots": offer.slots}
    chunk_size = min(CHUNK_BYTES // max(row_bytes, 1), messages.LARGEST_CHUNK)
    _lock(partner)
    epoch, created = Epoch.objects.get_or_create(
        partner=partner,
        reference=reference,
        defaults=terms | {"method": method, "chunk_size": chunk_size},
    )
    if created:
        # One arriving epoch and one serving epoch bound what a partner can store.
        _replace_others(epoch, Epoch.State.ARRIVING)
    elif any(getattr(epoch, name) != value for name, value in terms.items()):
        raise Problem(409, "changed", "That epoch was offered on other terms.")
    return epoch


@transaction.atomic
def accept_members(
    *, partner: Partner, reference: UUID, chunk: int, members: messages.Members
) -> None:
    """Keeps nothing about an id that has not consented, and does not say which those are."""
    epoch = _epoch(partner, reference)
    start = chunk * epoch.chunk_size
    count = min(epoch.chunk_size, epoch.panel_size - start)
    if count < 1 or len(members.social_ids) != count:
        raise Problem(400, "bad_message", "That chunk does not fit the epoch's panel.")
    size = _row_bytes(epoch.method, epoch.modulus, epoch.slots)
    key = PublicKey.from_bytes(epoch.modulus)
    key.decode_ciphertexts(members.rows, count * size // key.ciphertext_size)
    if chunk in epoch.received_chunks:
        return
    consenting = Link.objects.filter(partner=partner, social_id__in=members.social_ids)
    links = dict(consenting.values_list("social_id", "pk"))
    kept = [
        Member(
            epoch=epoch,
            position=start + index,
            link_id=links[social_id],
            row=members.rows[index * size : (index + 1) * size],
        )
        for index, social_id in enumerate(members.social_ids)
        if social_id in links
    ]
    Member.objects.bulk_create(kept, ignore_conflicts=True)
    epoch.received_chunks.append(chunk)
    epoch.save(update_fields=["received_chunks"])


@transaction.atomic
def activate(*, partner: Partner, reference: UUID) -> None:
    _lock(partner)
    epoch = _epoch(partner, reference)
    if epoch.state == Epoch.State.SERVING:
        return
    if len(epoch.received_chunks) < epoch.chunks:
        raise Problem(409, "incomplete", "Some chunks of that epoch have not arrived.")
    _require_room_to_hide(partner, epoch.member_set.count())
    epoch.state = Epoch.State.SERVING
    epoch.save(update_fields=["state"])
    _replace_others(epoch, Epoch.State.SERVING)


def serving(partner: Partner, reference: UUID) -> Epoch:
    """The epoch, if the partner's limits as they are now still admit it."""
    epochs = Epoch.objects.filter(partner=partner, state=Epoch.State.SERVING)
    epoch = epochs.defer("received_chunks").filter(reference=reference).first()
    if epoch is None or not partner.allows(epoch.method):
        raise Problem(404, "unknown_epoch", "That epoch is not in service. Offer another.")
    _check_size(
        partner,
        epoch.method,
        epoch.panel_size,
        _row_bytes(epoch.method, epoch.modulus, epoch.slots),
    )
    return epoch


def _keep_only(partner: Partner, references: list[UUID]) -> None:
    # A list that was drawn up just before an epoch was offered may arrive just after.
    settled = Epoch.objects.filter(partner=partner, created_at__lt=Now() - timedelta(minutes=1))
    _replace(settled.exclude(reference__in=references))


def discard_replaced(lease: Lease) -> None:
    """A job, because deleting a large epoch's rows takes longer than a request may."""
    with lease.finishing():
        Epoch.objects.filter(state=Epoch.State.REPLACED).delete()


def _row_bytes(method: str, modulus: bytes | memoryview, slots: int) -> int:
    key = PublicKey.from_bytes(modulus)
    if method == Method.DIRECT:
        return 0
    return ciphertexts_needed(key, slots, ROW_SLOT_BITS) * key.ciphertext_size


def _check_size(partner: Partner, method: str, members: int, row_bytes: int) -> None:
    _require_room_to_hide(partner, members)
    largest = partner.largest_panel
    if method == Method.DIRECT:
        largest = min(largest, messages.LARGEST_DIRECT_PANEL)
    if members > largest:
        raise Problem(422, "panel_too_large", f"A panel may have at most {largest:,} members.")
    if members * row_bytes > partner.largest_upload_mib * 2**20:
        limit = f"{partner.largest_upload_mib:,} MiB"
        raise Problem(422, "upload_too_large", f"An epoch's rows may take at most {limit}.")


def _require_room_to_hide(partner: Partner, members: int) -> None:
    # The target may be one of them, and hides among the rest.
    if members <= partner.smallest_panel:
        needed = partner.smallest_panel + 1
        raise Problem(422, "panel_too_small", f"A panel needs {needed} members who have consented.")


def _lock(partner: Partner) -> None:
    Partner.objects.select_for_update(no_key=True).get(pk=partner.pk)


def _epoch(partner: Partner, reference: UUID) -> Epoch:
    epochs = Epoch.objects.select_for_update(no_key=True).exclude(state=Epoch.State.REPLACED)
    if epoch := epochs.filter(partner=partner, reference=reference).first():
        return epoch
    raise Problem(404, "unknown_epoch", "That epoch was never offered, or has been replaced.")


def _replace_others(epoch: Epoch, state: Epoch.State) -> None:
    _replace(Epoch.objects.filter(partner=epoch.partner_id, state=state).exclude(pk=epoch.pk))


def _replace(epochs: QuerySet[Epoch]) -> None:
    if epochs.exclude(state=Epoch.State.REPLACED).update(state=Epoch.State.REPLACED):
        jobs.enqueue(DISCARD_JOB, queue=Queue.EXCHANGE)


@transaction.atomic
def answer_notices(*, partner: Partner, notices: messages.Notices) -> messages.Withdrawals:
    """Positions and references are sent, never ids."""
    _keep_only(partner, notices.epochs)
    positions = defaultdict(list)
    for epoch, position in notices.departed:
        positions[epoch].append(position)
    for epoch, departed in positions.items():
        members = Member.objects.filter(epoch__partner=partner, epoch__reference=epoch)
        members.filter(position__in=departed).delete()

    withdrawn = Exchange.objects.filter(partner=partner, link=None, withdrawal_acknowledged=False)
    withdrawn.filter(reference__in=notices.dropped).update(withdrawal_acknowledged=True)
    reply = messages.Withdrawals(
        version=1,
        signer=bytes(keyring.current(Key.Purpose.IDENTITY).public),
        exchanges=list(withdrawn.values_list("reference", flat=True)[: messages.MOST_NOTICES]),
    )
    # Empty ones say nothing, and would fill the log.
    if notices.departed or notices.dropped:
        Conversation(partner.name).received(notices)
    if reply.exchanges:
        Conversation(partner.name).sent(reply)
    return reply
