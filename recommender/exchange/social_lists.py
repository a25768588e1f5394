"""Each user's social list: starting the exchange that makes it."""

import time
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from recommender.models import Epoch, Exchange, Provider, User
from workers import jobs
from workers.models import Job, Priority, Queue

JOB = "exchange"

# How long an exchange keeps trying to reach the provider.
GIVE_UP_AFTER = timedelta(days=1)
# How long after a refusal or a failure a request starts another.
PAUSE = timedelta(minutes=5)


def _outdated(insist: bool) -> Q:
    pause = timedelta(0) if insist else PAUSE
    ended = Q(job=None) | Q(job__finished_at__lte=Now() - pause)
    failed = Q(items=None) & ended & (Q() if insist else Q(refusal=""))
    return Q(expires_at__lte=Now()) | ~Q(social_id=F("user__social_id")) | failed


def provider_with_epoch() -> Provider | None:
    """The provider, if there is one and there is an epoch to ask it about."""
    return Provider.objects.filter(Exists(Epoch.objects.all())).first()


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
    under_way = theirs.filter(items=None).values("job")
    Job.objects.filter(pk__in=under_way, priority__gt=priority).update(priority=priority)
    served = set(theirs.values_list("user", flat=True))
    expiry = timezone.now() + GIVE_UP_AFTER
    exchanges = [
        Exchange(user_id=user, social_id=social_id, expires_at=expiry)
        for user, social_id in links.items()
        if social_id and user not in served
    ]
    arguments = [{"exchange_id": str(exchange.pk)} for exchange in exchanges]
    queued = jobs.enqueue_many(JOB, arguments, queue=Queue.EXCHANGE, priority=priority)
    for exchange, job in zip(exchanges, queued, strict=True):
        exchange.job = job
    Exchange.objects.bulk_create(exchanges, batch_size=5000)


def refuse(exchanges: QuerySet[Exchange], code: str) -> None:
    """Drops whatever they hold, and keeps requests from starting others for a while."""
    exchanges.update(refusal=code, items=None, slots=None, blinding=None, expires_at=Now() + PAUSE)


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
    """Returns when each user has a list or a refusal. `progress` is told (done, total).

    Raises Stalled once the provider or the workers have been away for `patience` seconds.
    """
    request(users, Priority.BACKLOG, insist=True)
    unfinished = Exchange.objects.filter(user__in=users, job__isnull=False, job__finished_at=None)
    total = left = unfinished.count()
    last_progress = time.monotonic()
    while left:
        progress(total - left, total)
        time.sleep(POLL_SECONDS)
        before, left = left, unfinished.count()
        if left >= before:
            if time.monotonic() - last_progress < patience:
                continue
            _raise_if_stalled()
        last_progress = time.monotonic()
    progress(total, total)


def _raise_if_stalled() -> None:
    if (provider := Provider.objects.first()) and provider.trouble:
        raise Stalled(provider.trouble)
    if not jobs.is_served(Queue.EXCHANGE):
        raise Stalled("No worker is serving the exchange queue. Run `ppsr up`.")
