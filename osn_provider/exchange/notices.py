"""Who has left, in both directions. Positions and references are sent, never ids."""

from collections import defaultdict

from django.db import transaction

from osn_provider.exchange import panels
from osn_provider.models import Exchange, Member, Partner
from ppsr.exchange import messages
from ppsr_party.privacy import keyring
from ppsr_party.privacy.audit_log import Conversation
from ppsr_party.privacy.models import Key


@transaction.atomic
def answer(*, partner: Partner, notices: messages.Notices) -> messages.Withdrawals:
    panels.keep_only(partner, notices.epochs)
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
