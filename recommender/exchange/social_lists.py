"""Each user's social list: starting the exchange that makes it."""

import time
import uuid
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from ppsr.exchange.messages import MOST_TARGETS
from ppsr.exchange.terms import Method
from recommender.exchange import epochs, lifetimes
from recommender.exchange.models import Epoch, Exchange, Provider
from recommender.models import User
from workers import jobs
from workers.models import Job, Priority, Queue

JOB = "exchange"

# How long an exchange keeps trying to reach the provider.
GIVE_UP_AFTER = timedelta(days=1)
# How long after a refusal or a failure a request starts another.
PAUSE = timedelta(minutes=5)
# Why a job is put off while the provider waits for its own network, which may take days.
STILL_READING = "The provider has not read this user's social account yet."


def _outdated(insist: bool) -> Q:
    pause = timedelta(0) if insist else PAUSE
    ended = Q(job=None) | Q(job__finished_at__lte=Now() - pause)
    failed = Q(items=None) & ended & (Q() if insist else Q(refusal=""))
    return lifetimes.IS_OVER | ~Q(social_id=F("user__social_id")) | failed


def provider_with_epoch() -> Provider | None:
    """The provider, if there is one and there is, or soon will be, an epoch to ask it about."""
    freezing = Job.objects.filter(kind=epochs.FREEZE_JOB, finished_at=None)
    return Provider.objects.filter(Exists(Epoch.objects.all()) | Exists(freezing)).first()


@transaction.atomic
def request(users: QuerySet[User], priority: Priority, *, insist: bool = False) -> None:
    """Starts an exchange for each linked user who lacks a list, unless one is under way.

    With `insist`, one that has just been refused is tried again too.
    """
    # The lock makes two requests for one user start one exchange.
    rows = users.select_for_update(no_key=True).order_by("external_id")
    links = dict(rows.values_list("pk", "social_id"))
    theirs = Exchange.objects.filter(user__in=list(links))
    theirs.filter(_outdated(insist)).delete()
    if not provider_with_epoch():
        return
    # One that waits in a backlog moves to a job of its own.
    behind = theirs.filter(
        items=None, refusal="", job__priority__gt=priority, job__state=Job.State.QUEUED
    )
    moved = list(behind.only("pk"))
    served = set(theirs.values_list("user", flat=True))
    expiry = timezone.now() + GIVE_UP_AFTER
    new = [
        Exchange(user_id=user, social_id=social_id, expires_at=expiry)
        for user, social_id in links.items()
        if social_id and user not in served
    ]
    _give_jobs([*moved, *new], priority)
    Exchange.objects.bulk_update(moved, ["job"], batch_size=500)
    Exchange.objects.bulk_create(new, batch_size=5000)


@transaction.atomic
def request_sketches(users: QuerySet[User]) -> None:
    """Asks again for those whose list came without a sketch that a decoder could learn from.

    Such lists are from the direct method or an earlier release. They serve until the answer comes.
    """
    if settings.PPSR_EXCHANGE_METHOD == Method.DIRECT:
        return
    lists = Exchange.objects.filter(user__in=users, items__isnull=False, expires_at__gt=Now())
    idle = lists.filter(Q(job=None) | Q(job__finished_at__isnull=False), axes=None)
    exchanges = list(idle.only("pk"))
    _give_jobs(exchanges, Priority.BACKLOG)
    Exchange.objects.bulk_update(exchanges, ["job"], batch_size=500)


def _give_jobs(exchanges: list[Exchange], priority: Priority) -> None:
    size = 1 if settings.PPSR_EXCHANGE_METHOD == Method.DIRECT else MOST_TARGETS
    count = -(-len(exchanges) // size)
    queued = jobs.enqueue_many(JOB, [{}] * count, queue=Queue.EXCHANGE, priority=priority)
    for place, exchange in enumerate(exchanges):
        exchange.job = queued[place // size]


def reference_of(exchange: Exchange, epoch: Epoch) -> uuid.UUID:
    """The provider's name for it: the same on every retry, unless the epoch has been replaced."""
    return uuid.uuid5(exchange.pk, f"{epoch.reference}/{exchange.restarts}")


def failures(exchanges: QuerySet[Exchange]) -> list[str]:
    """For each of them that has no list, the reason in words."""
    reasons = exchanges.filter(items=None).values_list("refusal_detail", "job__error")
    return [refusal or error or "" for refusal, error in reasons]


def resume_postponed() -> None:
    """Starts the exchanges that were put off, because what they waited for has happened."""
    queued = Job.objects.filter(queue=Queue.EXCHANGE, finished_at=None, state=Job.State.QUEUED)
    if queued.filter(kind=JOB, due_at__gt=Now()).update(due_at=Now()):
        transaction.on_commit(lambda: jobs.wake(Queue.EXCHANGE))


POLL_SECONDS = 0.5


class Stalled(Exception):
    """No exchange is getting through. They stay queued."""


def run_missing(
    users: QuerySet[User], *, patience: float, progress: Callable[[int, int], None]
) -> None:
    """Returns when each user has a list or a refusal, or is yet to be read by the provider.

    `progress` is told (done, total).
    Raises Stalled once the provider or the workers have been away for `patience` seconds.
    """
    request(users, Priority.BACKLOG, insist=True)
    unfinished = Exchange.objects.filter(user__in=users, job__isnull=False, job__finished_at=None)
    unfinished = unfinished.exclude(job__error=STILL_READING)
    total = left = unfinished.count()
    last_progress = time.monotonic()
    while left:
        progress(total - left, total)
        time.sleep(POLL_SECONDS)
        before, left = left, unfinished.count()
        if left >= before:
            if time.monotonic() - last_progress < patience:
                continue
            raise_if_stalled()
        last_progress = time.monotonic()
    progress(total, total)


def raise_if_stalled() -> None:
    """Raises Stalled if the provider or the exchange workers are away."""
    if (provider := Provider.objects.first()) and provider.trouble:
        raise Stalled(provider.trouble)
    if not jobs.is_served(Queue.EXCHANGE):
        raise Stalled("No worker is serving the exchange queue. Run `ppsr up`.")
