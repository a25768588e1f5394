"""Each user's social list: whether there is one, and starting the exchange that makes it."""

from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from recommender.exchange import pairing
from recommender.models import Epoch, Exchange, Provider, User
from workers import jobs
from workers.models import Job, Priority, Queue

JOB = "exchange"

# How long an exchange keeps trying to reach the provider.
PATIENCE = timedelta(days=1)
# How long after a refusal or a failure a request starts another.
PAUSE = timedelta(minutes=5)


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


def _failed(ago: timedelta) -> Q:
    return Q(items=None) & (Q(job=None) | Q(job__finished_at__lte=Now() - ago))


def _outdated(pause: timedelta) -> Q:
    return Q(expires_at__lte=Now()) | ~Q(social_id=F("user__social_id")) | _failed(pause)


def possible() -> Provider | None:
    """The provider, if there is one and there is an epoch to ask it about."""
    return pairing.current() if Epoch.objects.exists() else None


@transaction.atomic
def request(users: QuerySet[User], priority: Priority, *, insist: bool = False) -> None:
    """Starts an exchange for each linked user who lacks a list, unless one is under way.

    With `insist`, one that has just been refused is tried again too.
    """
    # The lock makes two requests for one user start one exchange.
    rows = users.select_for_update(no_key=True).order_by("external_id")
    links = dict(rows.values_list("pk", "social_id"))
    theirs = Exchange.objects.filter(user__in=list(links))
    theirs.filter(_outdated(timedelta(0) if insist else PAUSE)).delete()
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


def look_up(user: User, *, start: bool) -> SocialList:
    """What is stored. With `start`, a missing list is queued; it is never waited for."""
    if not user.social_id:
        return SocialList(Status.NOT_LINKED)
    current = Exchange.objects.filter(~_outdated(PAUSE), user=user)
    found = current.values("items", "refusal", "job__finished_at", "job__priority").first()
    if found and found["items"] is not None:
        return SocialList(Status.READY, found["items"])
    if found and found["job__finished_at"]:
        withdrawn = found["refusal"] == "not_linked"
        return SocialList(Status.NOT_LINKED if withdrawn else Status.UNAVAILABLE)
    if (provider := possible()) is None:
        return SocialList(Status.UNAVAILABLE)
    if start and not (found and found["job__priority"] == Priority.USER_WAITING):
        request(User.objects.filter(pk=user.pk), Priority.USER_WAITING)
    return SocialList(Status.UNAVAILABLE if provider.trouble else Status.PENDING)
