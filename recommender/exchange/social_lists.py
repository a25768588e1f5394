"""Each user's social list: whether there is one, and starting the exchange that makes it."""

from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from django.db import connection, transaction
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

_LOOK_UP = f"""
    SELECT items, refusal, finished_at > %s, finished_at IS NULL, priority
    FROM {Exchange._meta.db_table} LEFT JOIN {Job._meta.db_table} AS job ON job.id = job_id
    WHERE user_id = %s AND social_id = %s AND expires_at > now()
"""


class Status(StrEnum):
    READY = "ready"
    PENDING = "pending"
    UNAVAILABLE = "unavailable"
    NOT_LINKED = "not_linked"


@dataclass(frozen=True)
class SocialList:
    status: Status
    # Item keys, best first.
    items: list[int] = field(default_factory=list)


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


def look_up(user: User, *, start: bool) -> SocialList:
    """What is stored. With `start`, a missing list is queued; it is never waited for."""
    if not user.social_id:
        return SocialList(Status.NOT_LINKED)
    # Every request comes through here, and the ORM would take longer than the query does.
    with connection.cursor() as cursor:
        cursor.execute(_LOOK_UP, [timezone.now() - PAUSE, user.pk, user.social_id])
        items, refusal, has_failed, is_under_way, priority = cursor.fetchone() or [None] * 5
    if items is not None:
        return SocialList(Status.READY, items)
    if refusal or has_failed:
        return SocialList(Status.NOT_LINKED if refusal == Status.NOT_LINKED else Status.UNAVAILABLE)
    if (provider := possible()) is None:
        return SocialList(Status.UNAVAILABLE)
    if start and not (is_under_way and priority == Priority.USER_WAITING):
        request(User.objects.filter(pk=user.pk), Priority.USER_WAITING)
    return SocialList(Status.UNAVAILABLE if provider.trouble else Status.PENDING)
