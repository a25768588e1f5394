"""Decides whether to accept a partner's message, and queues the job that answers it.

Every function may be called again with the same message, and then changes nothing.
"""

import hashlib
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now

from osn_provider.models import Epoch, Exchange, Link, Partner
from ppsr.exchange import messages
from ppsr_api.problems import Problem
from workers import jobs
from workers.models import Queue

WEIGH_JOB = "weigh"
RANK_JOB = "rank"

LIFETIME = timedelta(days=2)


def accept_panel(*, partner: Partner, reference: UUID, panel: messages.Panel) -> None:
    # The target may be one of them, and hides among the rest.
    needed = settings.PPSR_SMALLEST_PANEL + 1
    if Link.objects.filter(partner=partner, social_id__in=panel.social_ids).count() < needed:
        raise Problem(422, "panel_too_small", f"A panel needs {needed} members who have consented.")
    epoch, _ = Epoch.objects.get_or_create(
        partner=partner, reference=reference, defaults={"panel": panel.social_ids}
    )
    if epoch.panel != panel.social_ids:
        raise Problem(409, "changed", "That epoch has another panel.")


@transaction.atomic
def accept_open(*, partner: Partner, reference: UUID, message: messages.Open) -> Exchange:
    _require_link(partner, message.social_id)
    epoch = Epoch.objects.filter(partner=partner, reference=message.epoch).only("pk").first()
    if epoch is None:
        raise Problem(404, "unknown_epoch", "Send this epoch's panel first.")
    exchange, created = _exchanges().get_or_create(
        partner=partner,
        reference=reference,
        defaults={"epoch": epoch, "social_id": message.social_id},
    )
    if (exchange.epoch_id, exchange.social_id) != (epoch.pk, message.social_id):
        raise Problem(409, "changed", "That exchange has another target or epoch.")
    if created:
        exchange.job = jobs.enqueue(WEIGH_JOB, queue=Queue.EXCHANGE, exchange_id=exchange.pk)
        exchange.save(update_fields=["job"])
    return exchange


@transaction.atomic
def accept_slots(*, partner: Partner, reference: UUID, message: messages.Slots) -> Exchange:
    """An exchange is ranked once: a second ranking of the same weights would say more of them."""
    exchange = _exchanges().select_for_update().filter(partner=partner, reference=reference).first()
    if exchange is None:
        raise Problem(404, "unknown_exchange", "That exchange was never opened, or has expired.")
    _require_link(partner, exchange.social_id)
    if exchange.key_id is None:
        raise Problem(409, "out_of_order", "That exchange has not been weighed.")
    slots = message.encode()
    digest = hashlib.sha256(slots).hexdigest()
    if not exchange.slots_digest:
        exchange.slots, exchange.slots_digest, exchange.weights = slots, digest, None
        exchange.job = jobs.enqueue(RANK_JOB, queue=Queue.EXCHANGE, exchange_id=exchange.pk)
        exchange.save(update_fields=["slots", "slots_digest", "weights", "job"])
    elif exchange.slots_digest != digest:
        raise Problem(409, "changed", "That exchange has been ranked on other slots.")
    return exchange


def prune() -> None:
    """Deletes expired exchanges, and then the replaced epochs that no exchange uses."""
    Exchange.objects.filter(created_at__lt=Now() - LIFETIME).delete()
    newer = Epoch.objects.filter(partner=OuterRef("partner"), pk__gt=OuterRef("pk"))
    Epoch.objects.filter(Exists(newer), exchange=None, created_at__lt=Now() - LIFETIME).delete()


def _exchanges() -> QuerySet[Exchange]:
    return Exchange.objects.defer("weights", "slots")


def _require_link(partner: Partner, social_id: str) -> None:
    if not Link.objects.filter(partner=partner, social_id=social_id).exists():
        raise Problem(404, "not_linked", "No account has consented under that social id.")
