"""Where each epoch stands with the provider, and when to offer one again."""

import uuid
from datetime import datetime

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from ppsr.exchange.terms import Method
from ppsr_party.records import revisions
from recommender.models import Epoch, Provider
from workers import jobs
from workers.models import Job, Priority, Queue

OFFER_JOB = "offer epoch"
CHUNK_JOB = "upload chunk"
ACTIVATE_JOB = "activate epoch"


def methods(panel_size: int) -> list[Method]:
    """Those that this recommender allows, the cheaper for such a panel first."""
    if settings.PPSR_EXCHANGE_METHOD:
        return [settings.PPSR_EXCHANGE_METHOD]
    both = [Method.DIRECT, Method.STORED_ROWS]
    return both if panel_size <= settings.PPSR_STORED_ROWS_ABOVE else both[::-1]


def lock() -> None:
    """Changes to the epochs' states wait for each other, until the transaction ends."""
    revisions.reserve("epoch")


def serving() -> Epoch | None:
    return Epoch.objects.filter(state=Epoch.State.SERVING).select_related("key").first()


def start(epoch: Epoch) -> None:
    """Under a new reference, so that the jobs of an earlier offer find nothing left to do."""
    epoch.reference, epoch.state, epoch.offered_at = (
        uuid.uuid4(),
        Epoch.State.OFFERED,
        timezone.now(),
    )
    epoch.method, epoch.uploaded, epoch.refusal = "", 0, ""
    epoch.save(update_fields=["reference", "state", "offered_at", "method", "uploaded", "refusal"])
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
