"""Tracks each epoch until it serves. `freezing` makes it, and `upload` sends it."""

import uuid
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from ppsr_party.records import queries
from recommender.exchange.models import Epoch, Member, Provider
from recommender.models import User
from workers import jobs
from workers.models import Job, Priority, Queue

FREEZE_JOB = "freeze epoch"
OFFER_JOB = "offer epoch"
CHUNK_JOB = "upload chunk"
ACTIVATE_JOB = "activate epoch"


def lock() -> None:
    """Changes to the epochs' states wait for each other, until the transaction ends."""
    queries.lock("epoch")


def serving() -> Epoch | None:
    epochs = Epoch.objects.filter(state=Epoch.State.SERVING).select_related("key")
    return epochs.defer("bases", "key__sealed").first()


def start(epoch: Epoch) -> None:
    """Under a new reference, so that the jobs of an earlier offer find nothing left to do."""
    epoch.reference, epoch.state = uuid.uuid4(), Epoch.State.OFFERED
    epoch.offered_at, epoch.uploaded, epoch.refusal = timezone.now(), 0, ""
    epoch.save(update_fields=["reference", "state", "offered_at", "uploaded", "refusal"])
    if Provider.objects.exists():
        enqueue_step(OFFER_JOB, str(epoch.reference))


def enqueue_step(kind: str, reference: str) -> None:
    jobs.enqueue(kind, queue=Queue.EXCHANGE, priority=Priority.BLOCKING, reference=reference)


@transaction.atomic
def start_over(lost: uuid.UUID | None = None) -> None:
    """The provider does not have the epoch with that reference or, without one, any epoch."""
    lock()
    epochs = Epoch.objects.order_by("pk")
    if (newest := epochs.last()) is None or (lost and not epochs.filter(reference=lost).exists()):
        return
    epochs.exclude(pk=newest.pk).delete()
    # If an older one is lost, it is most likely because the newest has just replaced it.
    if lost in (None, newest.reference):
        start(newest)


@transaction.atomic
def try_again(*, refused_before: datetime) -> Epoch | None:
    """Offers the newest epoch again if it has stalled, or if its refusal is old. Returns it."""
    lock()
    epoch = Epoch.objects.order_by("pk").last()
    if epoch is None or epoch.state == Epoch.State.SERVING:
        return epoch
    if epoch.state == Epoch.State.REFUSED:
        is_stuck = epoch.offered_at < refused_before
    else:
        unfinished = Job.objects.filter(queue=Queue.EXCHANGE, finished_at=None)
        is_stuck = not unfinished.filter(arguments__reference=str(epoch.reference)).exists()
        if is_stuck and epoch.offered_at >= refused_before:
            epoch.state, epoch.refusal = Epoch.State.REFUSED, "A job of the epoch's upload failed."
            epoch.save(update_fields=["state", "refusal"])
            return epoch
    if is_stuck:
        start(epoch)
    return epoch


def is_due(epoch: Epoch) -> bool:
    return timezone.now() - epoch.created_at > timedelta(days=settings.PPSR_EPOCH_DAYS)


def is_being_frozen() -> bool:
    return Job.objects.filter(kind=FREEZE_JOB, finished_at=None).exists()


def renew() -> Job:
    """A new epoch from the data as it is now. The old one serves until that is complete."""
    waiting = Job.objects.filter(kind=FREEZE_JOB, state=Job.State.QUEUED)
    return waiting.first() or jobs.enqueue(FREEZE_JOB, queue=Queue.BATCH)


def renew_if_due() -> None:
    newest = Epoch.objects.order_by("pk").last()
    if newest:
        _retire_overdue(newest)
    if newest and is_due(newest) and Provider.objects.exists():
        renew()
    else:
        try_again(refused_before=timezone.now() - timedelta(days=1))


@transaction.atomic
def _retire_overdue(newest: Epoch) -> None:
    """Or a provider could keep an old epoch's key and rows in use, by never taking in the next."""
    lock()
    limit = timezone.now() - 2 * timedelta(days=settings.PPSR_EPOCH_DAYS)
    Epoch.objects.filter(pk__lt=newest.pk, created_at__lt=limit).delete()


def note_unlinked() -> None:
    """Empties the rows of members whom no user links to any more."""
    is_linked = Exists(User.objects.filter(social_id=OuterRef("social_id")))
    remove_members(Member.objects.filter(~is_linked))


@transaction.atomic
def remove_members(members: QuerySet[Member]) -> None:
    if members.exclude(social_id="").update(social_id="", row=[], columns=[]):
        Epoch.objects.update(departures=F("departures") + 1)
