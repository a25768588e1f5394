"""Each user's social list: starting the exchange that makes it."""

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
PATIENCE = timedelta(days=1)
# How long after a refusal or a failure a request starts another.
PAUSE = timedelta(minutes=5)


def _outdated(insist: bool) -> Q:
    pause = timedelta(0) if insist else PAUSE
    ended = Q(job=None) | Q(job__finished_at__lte=Now() - pause)
    failed = Q(items=None) & ended & (Q() if insist else Q(refusal=""))
    return Q(expires_at__lte=Now()) | ~Q(social_id=F("user__social_id")) | failed


def possible() -> Provider | None:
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
    if not possible():
        return
    under_way = theirs.filter(items=None).values("job")
    Job.objects.filter(pk__in=under_way, priority__gt=priority).update(priority=priority)
    served = set(theirs.values_list("user", flat=True))
    expiry = timezone.now() + PATIENCE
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


def hurry() -> None:
    """Starts the exchanges that were put off, because what they waited for has happened."""
    queued = Job.objects.filter(queue=Queue.EXCHANGE, finished_at=None, state=Job.State.QUEUED)
    if queued.filter(kind=JOB, due_at__gt=Now()).update(due_at=Now()):
        transaction.on_commit(lambda: jobs.wake(Queue.EXCHANGE))
