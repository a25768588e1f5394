"""The panels that partners have sent: which one serves, who is in it, and who has left."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Literal
from uuid import UUID

import numpy as np
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from osn_provider.models import Epoch, Exchange, Link, Member, Partner, Withdrawal
from ppsr.arrays import Integers, PrimaryKeys
from ppsr.exchange import messages
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.terms import Method
from ppsr.exchange.weights import weigh
from ppsr_party.api.problems import Problem
from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key
from ppsr_party.privacy.people import SOCIAL_ID_DIGEST
from ppsr_party.records.revisions import read_array
from workers import jobs
from workers.jobs import Lease
from workers.models import Queue

if TYPE_CHECKING:
    # It loads scikit-learn, which a web process has no use for.
    from osn_provider.network import Network

DISCARD_JOB = "discard epochs"
_ABSENT = -1


def lock(partner: Partner) -> None:
    """Whatever counts against the partner's limits waits here, until the transaction ends."""
    Partner.objects.select_for_update(no_key=True).get(pk=partner.pk)


def serving(partner: Partner, reference: UUID, method: Method) -> Epoch:
    """The epoch, if it is of that method and the partner's limits as they are now admit it."""
    epochs = partner.epoch_set.filter(state=Epoch.State.SERVING, method=method)
    epoch = epochs.defer("received_chunks").filter(reference=reference).first()
    if epoch is None or method != partner.allowed_method:
        raise Problem(404, "unknown_epoch", "That epoch is not in service. Offer another.")
    check_size(partner, method, epoch.panel_size, epoch.modulus)
    return epoch


def check_method(partner: Partner, method: str) -> None:
    """Raises unless the partner may use that method."""
    if method != partner.allowed_method:
        detail = f"Only the method {partner.allowed_method} is allowed."
        raise Problem(422, "method_forbidden", detail)


def check_size(partner: Partner, method: Method, members: int, modulus: bytes | memoryview) -> None:
    upload = members * PublicKey.from_bytes(modulus).ciphertext_size
    require_room_to_hide(partner, members)
    largest = partner.largest_panel
    if method == Method.DIRECT:
        largest, upload = min(largest, messages.LARGEST_DIRECT_PANEL), 0
    if members > largest:
        raise Problem(422, "panel_too_large", f"A panel may have at most {largest:,} members.")
    if upload > partner.largest_upload_mib * 2**20:
        limit = f"{partner.largest_upload_mib:,} MiB"
        raise Problem(422, "upload_too_large", f"An epoch's rows may take at most {limit}.")


def require_room_to_hide(partner: Partner, members: int) -> None:
    needed = partner.members_needed
    if members < needed:
        # The partner's dashboard reads the number from these words.
        raise Problem(422, "panel_too_small", f"A panel needs {needed} members who have consented.")


def weights_for(targets: Sequence[int], epoch: Epoch, network: "Network") -> Iterator[Integers]:
    """By position, for each account. A member who has not consented, or has left, weighs 0."""
    members = epoch.member_set.count()
    require_room_to_hide(epoch.partner, members)
    accounts = _accounts(epoch.pk, epoch.panel_size, members)
    for target, similarities in zip(targets, network.similarities(targets, accounts), strict=True):
        eligible = (accounts != _ABSENT) & (accounts != target)
        yield weigh(similarities, eligible, method=Method(epoch.method))


# A serving epoch only ever loses members, so their number tells one state of it from the next.
@lru_cache(maxsize=8)
def _accounts(epoch_id: int, panel_size: int, members: int) -> PrimaryKeys:
    pairs = Member.objects.filter(epoch=epoch_id).values_list("position", "link__account")
    positions, pks = read_array(pairs, np.dtype((np.int64, 2))).T
    accounts = np.full(panel_size, _ABSENT)
    accounts[positions] = pks
    return accounts


def rows_at(epoch: Epoch, positions: Collection[int]) -> dict[int, bytes]:
    members = epoch.member_set.filter(position__in=positions).values_list("position", "row")
    return {position: bytes(row) for position, row in members}


@transaction.atomic
def accept_notices(*, partner: Partner, notices: messages.Notices) -> None:
    """Deletes the epochs and rows that the partner gave up, and the withdrawals it has heard."""
    # A list that was drawn up just before an epoch was offered may arrive just after.
    settled = Epoch.objects.filter(partner=partner, created_at__lt=Now() - timedelta(minutes=1))
    _replace(settled.exclude(reference__in=notices.epochs))
    positions = defaultdict(list)
    for epoch, position in notices.departed:
        positions[epoch].append(position)
    for epoch, departed in positions.items():
        members = Member.objects.filter(epoch__partner=partner, epoch__reference=epoch)
        members.filter(position__in=departed).delete()

    _withdrawn(partner).filter(reference__in=notices.dropped).update(withdrawal_acknowledged=True)
    Withdrawal.objects.filter(partner=partner, digest__in=notices.unlinked).delete()


def withdrawals_for(partner: Partner) -> messages.Withdrawals:
    """The reply to the notices: who has withdrawn here, of those it has yet to hear of."""
    exchanges = _withdrawn(partner).values_list("reference", flat=True)
    withdrawals = Withdrawal.objects.filter(partner=partner)
    links = set(withdrawals.values_list("digest", flat=True)[: messages.MOST_NOTICES])
    linked = Link.objects.filter(partner=partner).annotate(digest=SOCIAL_ID_DIGEST)
    if linked_again := set(linked.filter(digest__in=links).values_list("digest", flat=True)):
        withdrawals.filter(digest__in=linked_again).delete()
    return messages.Withdrawals(
        version=2,
        signer=bytes(keyring.current(Key.Purpose.IDENTITY).public),
        partner=partner.pk,
        exchanges=list(exchanges[: messages.MOST_NOTICES]),
        links=sorted(links - linked_again),
        refusing=_refusing(partner),
    )


def _withdrawn(partner: Partner) -> QuerySet[Exchange]:
    return Exchange.objects.filter(partner=partner, link=None, withdrawal_acknowledged=False)


def _refusing(partner: Partner) -> Literal["", "agreement_expired", "partner_quota"]:
    if partner.has_expired:
        return "agreement_expired"
    used = partner.exchange_set.filter(created_at__gt=Now() - timedelta(days=partner.period_days))
    return "partner_quota" if used.count() >= partner.exchanges_per_partner else ""


def replace_others(epoch: Epoch, state: Epoch.State) -> None:
    _replace(Epoch.objects.filter(partner=epoch.partner_id, state=state).exclude(pk=epoch.pk))


def _replace(epochs: QuerySet[Epoch]) -> None:
    if epochs.exclude(state=Epoch.State.REPLACED).update(state=Epoch.State.REPLACED):
        jobs.enqueue(DISCARD_JOB, queue=Queue.EXCHANGE)


def discard_replaced(lease: Lease) -> None:
    """A job, because deleting a large epoch's rows takes longer than a request may."""
    with lease.finishing():
        Epoch.objects.filter(state=Epoch.State.REPLACED).delete()
