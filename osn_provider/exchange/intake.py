"""Decides whether to accept a step of an exchange, and queues the job that answers it.

Every function may be called again with the same message, and then changes nothing.
"""

import hashlib
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from osn_provider.exchange import panels
from osn_provider.models import Exchange, Link, Partner
from ppsr.exchange import messages
from ppsr_party.api.problems import Problem
from ppsr_party.privacy.audit_log import Conversation
from workers import jobs
from workers.models import Job, Queue

WEIGH_JOB = "weigh"
RANK_JOB = "rank"


def conversation(exchange: Exchange) -> Conversation:
    account = exchange.link.account_id if exchange.link else None
    return Conversation(exchange.partner.name, exchange.reference, account)


@transaction.atomic
def accept_open(*, partner: Partner, reference: UUID, message: messages.Open) -> Exchange:
    # The lock makes concurrent requests count each other against the quotas.
    Partner.objects.select_for_update(no_key=True).get(pk=partner.pk)
    link = Link.objects.filter(partner=partner, social_id=message.social_id).first()
    if link is None:
        raise not_linked()
    if exchange := _exchanges(partner).filter(reference=reference).first():
        if (exchange.epoch_reference, exchange.link) != (message.epoch, link):
            raise Problem(409, "changed", "That exchange has another target or epoch.")
        _require_unexpired(exchange)
        return exchange
    panels.serving(partner, message.epoch)
    _require_quota(partner, link)
    exchange = Exchange.objects.create(
        partner=partner,
        reference=reference,
        link=link,
        epoch_reference=message.epoch,
        expires_at=timezone.now() + timedelta(minutes=partner.exchange_minutes),
    )
    conversation(exchange).received(message)
    exchange.job = jobs.enqueue(WEIGH_JOB, queue=Queue.EXCHANGE, exchange_id=exchange.pk)
    exchange.save(update_fields=["job"])
    return exchange


@transaction.atomic
def accept_slots(*, partner: Partner, reference: UUID, message: messages.Slots) -> Exchange:
    """An exchange is ranked once: a second ranking of the same weights would say more of them."""
    locked = _exchanges(partner).select_for_update(of=["self"])
    if (exchange := locked.filter(reference=reference).first()) is None:
        raise Problem(404, "unknown_exchange", "That exchange was never opened.")
    if exchange.link is None:
        raise not_linked()
    slots = message.encode()
    digest = hashlib.sha256(slots).hexdigest()
    if exchange.slots_digest:
        if exchange.slots_digest != digest:
            raise Problem(409, "changed", "That exchange has been ranked on other slots.")
        return exchange
    _require_unexpired(exchange)
    if exchange.key_id is None:
        raise Problem(409, "out_of_order", "That exchange has not been weighed.")
    conversation(exchange).received(message)
    exchange.slots, exchange.slots_digest, exchange.weighed = slots, digest, None
    exchange.job = jobs.enqueue(RANK_JOB, queue=Queue.EXCHANGE, exchange_id=exchange.pk)
    exchange.save(update_fields=["slots", "slots_digest", "weighed", "job"])
    return exchange


def not_linked() -> Problem:
    return Problem(404, "not_linked", "No account has consented under that social id.")


def _exchanges(partner: Partner) -> QuerySet[Exchange]:
    theirs = Exchange.objects.filter(partner=partner).select_related("partner", "link")
    return theirs.defer("weighed", "slots", "ranking")


def _require_unexpired(exchange: Exchange) -> None:
    if exchange.expires_at <= timezone.now():
        raise Problem(410, "expired", "That exchange has expired.")


def _require_quota(partner: Partner, link: Link) -> None:
    since = timezone.now() - timedelta(days=partner.period_days)
    recent = Exchange.objects.filter(partner=partner, created_at__gt=since)
    # One that ended before it was weighed has told the partner nothing about the target.
    telling = recent.filter(link=link).exclude(slots_digest="", job__state=Job.State.FAILED)
    for code, used, limit, whose in (
        ("target_quota", telling, partner.exchanges_per_target, "One target"),
        ("partner_quota", recent, partner.exchanges_per_partner, "This partner"),
    ):
        if used.count() >= limit:
            detail = f"{whose} may have {limit:,} exchanges in {partner.period_days} days."
            raise Problem(429, code, detail)
