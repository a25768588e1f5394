"""Decides whether to accept a step of an exchange, and queues the job that answers it.

Every function may be called again with the same message, and then changes nothing.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from osn_provider.exchange import first_readings, panels
from osn_provider.models import Exchange, Link, Partner
from ppsr.exchange import messages
from ppsr.exchange.terms import Method
from ppsr_party.api.problems import Problem
from ppsr_party.privacy.audit_log import Conversation
from workers import jobs
from workers.models import Job, Priority, Queue

SUM_JOB = "sum sketches"
WEIGH_JOB = "weigh"
RANK_JOB = "rank"
FAILED = "The provider could not do this step. Its admin says why."


def conversations(
    partner: Partner, reference: UUID | None, message: messages.Message
) -> list[Conversation]:
    """Where a message belongs in the log: under each exchange that it names, with its account."""
    if isinstance(message, messages.Targets):
        named = [(target.exchange, target.social_id) for target in message.targets]
        links = partner.link_set.filter(social_id__in=[social_id for _, social_id in named])
        accounts = dict(links.values_list("social_id", "account"))
        return [Conversation(partner.name, exchange, accounts.get(id_)) for exchange, id_ in named]
    links = partner.link_set.none()
    if isinstance(message, messages.Open):
        links = partner.link_set.filter(social_id=message.social_id)
    elif isinstance(message, messages.Slots) and reference:
        links = partner.link_set.filter(exchange__partner=partner, exchange__reference=reference)
    return [Conversation(partner.name, reference, links.values_list("account", flat=True).first())]


@transaction.atomic
def accept_targets(*, partner: Partner, message: messages.Targets) -> dict[UUID, Problem]:
    """Starts a sketch for each target that has none under way. Returns why for those refused."""
    refused, started = _admit(partner, message.epoch, message.targets, Method.STORED_ROWS)
    if started:
        priority = Priority.USER_WAITING if len(message.targets) <= 10 else Priority.BACKLOG
        job = jobs.enqueue(SUM_JOB, queue=Queue.EXCHANGE, priority=priority)
        for exchange in started:
            exchange.job = job
        Exchange.objects.bulk_create(started)
    return refused


@transaction.atomic
def accept_open(*, partner: Partner, reference: UUID, message: messages.Open) -> Exchange:
    target = messages.Target(reference, message.social_id)
    refused, started = _admit(partner, message.epoch, [target], Method.DIRECT)
    if refused:
        raise refused[reference]
    if not started:
        exchange = _exchanges(partner).get(reference=reference)
        _require_unexpired(exchange)
        return exchange
    (exchange,) = started
    exchange.save()
    exchange.job = jobs.enqueue(WEIGH_JOB, queue=Queue.EXCHANGE, exchange_id=exchange.pk)
    exchange.save(update_fields=["job"])
    return exchange


def _admit(
    partner: Partner, epoch: UUID, targets: Sequence[messages.Target], method: Method
) -> tuple[dict[UUID, Problem], list[Exchange]]:
    """The refusals, and the new exchanges, not yet saved. One that exists is in neither."""
    references = {target.exchange for target in targets}
    if len(references) < len(targets):
        raise Problem(400, "bad_message", "That message names one exchange twice.")
    # The lock makes concurrent requests count each other against the quotas.
    panels.lock(partner)
    theirs = Link.objects.filter(partner=partner, social_id__in=[t.social_id for t in targets])
    links = {link.social_id: link for link in theirs}
    known = {e.reference: e for e in _exchanges(partner).filter(reference__in=references)}
    refused, wanted = {}, {}
    for target in targets:
        if (link := links.get(target.social_id)) is None:
            refused[target.exchange] = not_linked()
        elif (exchange := known.get(target.exchange)) is None:
            wanted[target.exchange] = link
        elif (exchange.epoch_reference, exchange.link) != (epoch, link):
            refused[target.exchange] = Problem(
                409, "changed", "That exchange has another target or epoch."
            )
    if not wanted:
        return refused, []
    panels.serving(partner, epoch, method)
    refused |= first_readings.unread(wanted)
    wanted = {reference: link for reference, link in wanted.items() if reference not in refused}
    refused |= _over_quota(partner, wanted)
    expiry = timezone.now() + timedelta(minutes=partner.exchange_minutes)
    return refused, [
        Exchange(
            partner=partner,
            reference=reference,
            link=link,
            epoch_reference=epoch,
            expires_at=expiry,
        )
        for reference, link in wanted.items()
        if reference not in refused
    ]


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
    exchange.slots, exchange.slots_digest, exchange.weighed = slots, digest, None
    exchange.job = jobs.enqueue(RANK_JOB, queue=Queue.EXCHANGE, exchange_id=exchange.pk)
    exchange.save(update_fields=["slots", "slots_digest", "weighed", "job"])
    return exchange


def answers(
    partner: Partner, targets: Sequence[messages.Target], refused: dict[UUID, Problem]
) -> list[messages.Sum | messages.Refusal]:
    """What is stored for each target, once its job has ended."""
    stored = Exchange.objects.filter(partner=partner, reference__in=[t.exchange for t in targets])
    exchanges = {each.reference: each for each in stored}
    found: list[messages.Sum | messages.Refusal] = []
    for target in targets:
        exchange, problem = exchanges.get(target.exchange), refused.get(target.exchange)
        if problem or exchange is None or exchange.link_id is None:
            problem = problem or not_linked()
            found.append(messages.Refusal(problem.code, str(problem)))
        elif exchange.sketch is not None:
            found.append(msgspec.json.decode(exchange.sketch, type=messages.Sum))
        else:
            code, detail = exchange.refusal or "failed", exchange.refusal_detail or FAILED
            found.append(messages.Refusal(code, detail, exchange.retry_at))
    return found


def not_linked() -> Problem:
    return Problem(404, "not_linked", "No account has consented under that social id.")


def _exchanges(partner: Partner) -> QuerySet[Exchange]:
    theirs = Exchange.objects.filter(partner=partner).select_related("link")
    return theirs.defer("weighed", "slots", "ranking", "sketch")


def _require_unexpired(exchange: Exchange) -> None:
    if exchange.expires_at <= timezone.now():
        raise Problem(410, "expired", "That exchange has expired.")


def _over_quota(partner: Partner, wanted: dict[UUID, Link]) -> dict[UUID, Problem]:
    since = timezone.now() - timedelta(days=partner.period_days)
    recent = Exchange.objects.filter(partner=partner, created_at__gt=since)
    # One that ended before it was weighed has told the partner nothing about the target.
    is_silent = Q(slots_digest="", sketch=None) & (Q(job__state=Job.State.FAILED) | ~Q(refusal=""))
    telling = recent.filter(link__in=wanted.values()).exclude(is_silent)
    by_link, total = Counter(telling.values_list("link", flat=True)), recent.count()
    refused = {}
    for reference, link in wanted.items():
        for code, used, limit, whose in (
            ("target_quota", by_link[link.pk], partner.exchanges_per_target, "One target"),
            ("partner_quota", total, partner.exchanges_per_partner, "This partner"),
        ):
            if used >= limit:
                detail = f"{whose} may have {limit:,} exchanges in {partner.period_days} days."
                refused[reference] = Problem(429, code, detail)
                break
        else:
            by_link[link.pk] += 1
            total += 1
    return refused
