"""Step 0: freezes the panel, and tracks each epoch until it serves. `upload` sends it."""

import hashlib
import secrets
import uuid
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone
from scipy.sparse import csc_array, csr_array

from ppsr.exchange.epoch import Panel, freeze_panel
from ppsr.exchange.terms import Method
from ppsr.feedback import Opinions
from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key
from ppsr_party.records import revisions
from recommender.models import Epoch, Exchange, Feedback, Member, Provider, User
from recommender.selectors import read_opinions
from workers import jobs
from workers.jobs import Lease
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
    epoch.reference, epoch.state = uuid.uuid4(), Epoch.State.OFFERED
    epoch.offered_at, epoch.method, epoch.uploaded, epoch.refusal = timezone.now(), "", 0, ""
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


FREEZE_JOB = "freeze epoch"
# Stored rows are uploaded before they are due if the panel has grown by this factor.
GROWTH = 1.25


def freeze(opinions: Opinions, social_ids: Mapping[int, str], *, force: bool = False) -> None:
    """Starts a new epoch if one is called for. `social_ids` is by user key."""
    config = settings.PPSR_BLINDING
    panel = freeze_panel(opinions, social_ids, config.largest_preference, settings.PPSR_EPOCH)
    if not panel.candidates:
        Epoch.objects.all().delete()
        return
    key, digest = keyring.current(Key.Purpose.ROWS), _digest(panel)
    with transaction.atomic():
        lock()
        newest = Epoch.objects.order_by("pk").last()
        if newest and not force and _is_good_enough(newest, panel, digest):
            return
        Epoch.objects.exclude(state=Epoch.State.SERVING).delete()
        order = secrets.SystemRandom().sample(range(len(panel.candidates)), len(panel.candidates))
        epoch = Epoch.objects.create(
            key=key,
            candidates=[panel.candidates[column] for column in order],
            slots=config.slots,
            largest_preference=config.largest_preference,
            panel_size=len(panel.social_ids),
            digest=digest,
        )
        _store_members(epoch, panel.social_ids, csr_array(panel.preferences[:, order]))
        note_unlinked()
        # The provider may well accept this panel.
        Exchange.objects.exclude(refusal="").delete()
        start(epoch)


def _digest(panel: Panel) -> str:
    digest = hashlib.sha256(repr((panel.social_ids, panel.candidates)).encode())
    for part in (panel.preferences.indptr, panel.preferences.indices, panel.preferences.data):
        digest.update(part.astype(np.int64))
    return digest.hexdigest()


def _is_good_enough(epoch: Epoch, panel: Panel, digest: str) -> bool:
    config = settings.PPSR_BLINDING
    allowed = methods(len(panel.social_ids))
    method = epoch.method or allowed[0]
    if (
        _is_due(epoch)
        or epoch.state == Epoch.State.REFUSED
        or method not in allowed
        or (epoch.slots, epoch.largest_preference) != (config.slots, config.largest_preference)
    ):
        return False
    if method == Method.STORED_ROWS:
        return len(panel.social_ids) <= GROWTH * epoch.panel_size
    return epoch.digest == digest


def _is_due(epoch: Epoch) -> bool:
    return timezone.now() - epoch.created_at > timedelta(days=settings.PPSR_EPOCH_DAYS)


def _store_members(epoch: Epoch, social_ids: list[str], preferences: csr_array) -> None:
    def member(position: int, social_id: str) -> Member:
        row = slice(*preferences.indptr[position : position + 2])
        columns = np.repeat(preferences.indices[row], preferences.data[row]).tolist()
        return Member(epoch=epoch, position=position, social_id=social_id, columns=columns)

    members = (member(position, social_id) for position, social_id in enumerate(social_ids))
    while batch := list(islice(members, 5000)):
        Member.objects.bulk_create(batch)


def renew() -> Job:
    """A new epoch from the data as it is now. The old one serves until that is complete."""
    waiting = Job.objects.filter(kind=FREEZE_JOB, state=Job.State.QUEUED)
    return waiting.first() or jobs.enqueue(FREEZE_JOB, queue=Queue.BATCH)


def renew_if_due() -> None:
    newest = Epoch.objects.order_by("pk").last()
    if newest and _is_due(newest) and Provider.objects.exists():
        renew()
    else:
        try_again(refused_before=timezone.now() - timedelta(days=1))


def rotate_key() -> Key:
    """The old key is destroyed after the last epoch that uses it."""
    key = keyring.rotate(Key.Purpose.ROWS)
    renew()
    return key


def freeze_now(lease: Lease) -> None:
    with revisions.snapshot():
        opinions = read_opinions(Feedback.objects.all())
        social_ids = dict(User.objects.exclude(social_id="").values_list("pk", "social_id"))
    freeze(opinions, social_ids, force=True)
    lease.finish()


def read_members(
    members: QuerySet[Member], rows: range, slots: int
) -> tuple[dict[int, str], csr_array]:
    """The ids by position, and the rows × slots preferences, of those who have not left."""
    present = members.filter(position__gte=rows.start, position__lt=rows.stop).exclude(social_id="")
    social_ids, row_of, column_of = {}, list[int](), list[int]()
    for position, social_id, columns in present.values_list("position", "social_id", "columns"):
        social_ids[position] = social_id
        row_of += [position - rows.start] * len(columns)
        column_of += columns
    grades = np.ones(len(row_of), dtype=np.int64)
    return social_ids, csr_array((grades, (row_of, column_of)), shape=(len(rows), slots))


def preferences(epoch: Epoch) -> csc_array:
    """The whole panel's, for the direct method."""
    return _preferences(epoch.pk, epoch.panel_size, len(epoch.candidates), epoch.departures)


@lru_cache(maxsize=1)
def _preferences(epoch_id: int, panel_size: int, candidates: int, departures: int) -> csc_array:
    members = Member.objects.filter(epoch=epoch_id)
    return csc_array(read_members(members, range(panel_size), candidates)[1])


def note_unlinked(social_ids: Collection[str] | None = None) -> None:
    """Empties the rows of members whom no user links to any more, among those ids or all."""
    unlinked = Member.objects.filter(~Exists(User.objects.filter(social_id=OuterRef("social_id"))))
    remove_members(unlinked if social_ids is None else unlinked.filter(social_id__in=social_ids))


@transaction.atomic
def remove_members(members: QuerySet[Member]) -> None:
    if members.exclude(social_id="").update(social_id="", columns=[]):
        Epoch.objects.update(departures=F("departures") + 1)
