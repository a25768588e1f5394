"""Gets an epoch into service, and back into it, without the operator."""

import re
from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from ppsr.exchange.messages import LARGEST_PANEL, Offer
from ppsr.exchange.terms import Method
from ppsr_party.calls import Refused
from recommender.exchange import epochs, groups
from recommender.exchange.models import AwaitedList, Epoch, Provider
from recommender.models import Feedback, User
from workers.models import Job, Queue

# Asks the provider whether it would refuse an offer, or any exchange on an epoch.
Outlook = Callable[[UUID | Offer], Refused | None]

# The least time between two freezes of one panel, if the first came to nothing.
FREEZE_PAUSE = timedelta(hours=1)
# A larger panel costs more to send, so it is tried less often.
PAUSE_PER_MEMBER = timedelta(seconds=1)
LONGEST_PAUSE = timedelta(days=1)


def check_serving(outlook: Outlook) -> Refused | None:
    """Sends the serving epoch again if the provider has lost it, or notes why it would refuse."""
    if (epoch := epochs.serving()) is None:
        return None
    refusal = outlook(epoch.reference)
    if refusal and refusal.code == "unknown_epoch":
        epochs.start_over(lost=epoch.reference)
        return None
    row = Epoch.objects.filter(reference=epoch.reference, state=Epoch.State.SERVING)
    row.update(refusal=str(refusal or ""))
    return refusal


def keep_ready(outlook: Outlook) -> None:
    """As `check_serving`. It also starts the first epoch, or one in place of a refused one."""
    refusal = check_serving(outlook)
    # A load is changing the panel, or a training or a freeze is about to make an epoch.
    if Job.objects.filter(queue=Queue.BATCH, finished_at=None).exists():
        return
    newest = Epoch.objects.defer("candidates", "bases").order_by("pk").last()
    if newest is None:
        _start_first()
        return
    has_shrunk = refusal is not None and refusal.code == "panel_too_small"
    if newest.state == Epoch.State.REFUSED or (newest.state == Epoch.State.SERVING and has_shrunk):
        _replace(newest, outlook)


def _start_first() -> None:
    if groups.why_no_epoch():
        return
    size = possible_members().count()
    recent = Job.objects.filter(kind=epochs.FREEZE_JOB, finished_at__gt=Now() - FREEZE_PAUSE)
    if not (_was_tried(size) and recent.exists()):
        _freeze(size)


def _replace(epoch: Epoch, outlook: Outlook) -> None:
    """Once the provider would take an epoch: a new one if the panel has changed, else this one."""
    size, method = possible_members().count(), Method(settings.PPSR_EXCHANGE_METHOD)
    if not 0 < size <= LARGEST_PANEL:
        return
    offer = Offer(version=2, panel_size=size, method=method, modulus=bytes(epoch.key.public))
    if refusal := outlook(offer):
        # The provider's limits may have changed since it refused the epoch.
        refused = Epoch.objects.filter(reference=epoch.reference, state=Epoch.State.REFUSED)
        refused.update(refusal=str(refusal))
        return
    now = timezone.now()
    has_other_size = size != epoch.panel_size and not _was_tried(size)
    if has_other_size or epoch.departures or epoch.method != method:
        if now - epoch.created_at > min(epoch.panel_size * PAUSE_PER_MEMBER, LONGEST_PAUSE):
            _freeze(size)
        return
    # The provider does not say who has consented, so each failure doubles the next wait.
    pause = max(epoch.uploaded * PAUSE_PER_MEMBER, epoch.offered_at - epoch.created_at)
    if now - epoch.offered_at < min(pause, LONGEST_PAUSE):
        return
    if epoch.state == Epoch.State.SERVING:
        epochs.start_over(lost=epoch.reference)
    else:
        epochs.try_again(refused_before=now)


def possible_members() -> QuerySet[User]:
    """The linked users who have feedback, of whom the next panel would be made."""
    has_feedback = Exists(Feedback.objects.without_impressions().filter(user=OuterRef("pk")))
    return User.objects.exclude(social_id="").filter(has_feedback)


def members_needed() -> int | None:
    """The provider's smallest panel, while it refuses ours as too small. It tells no other way."""
    refusal = Epoch.objects.order_by("pk").values_list("refusal", flat=True).last()
    found = re.search(r"A panel needs ([0-9]{1,9}) members", refusal or "")
    return int(found[1]) if found else None


def is_still_growing() -> bool:
    """Whether users are connecting, and all that the first epoch lacks is more of them."""
    if epochs.serving() or not AwaitedList.objects.exists():
        return False
    needed = members_needed() or 0
    return bool(groups.why_no_epoch()) or possible_members()[:needed].count() < needed


def is_panel_accepted() -> bool:
    """Whether an epoch serves on which the provider would answer."""
    return Epoch.objects.filter(state=Epoch.State.SERVING, refusal="").exists()


def _was_tried(size: int) -> bool:
    return Provider.objects.filter(panel_tried=size).exists()


def is_too_soon() -> bool:
    """Whether an epoch went into service in the last day, so that none is frozen by itself.

    A provider can bring a freeze about. If it could at any time, it would see each new like arrive.
    """
    activations = Job.objects.filter(kind=epochs.ACTIVATE_JOB, state=Job.State.DONE)
    return activations.filter(finished_at__gt=Now() - LONGEST_PAUSE).exists()


@transaction.atomic
def _freeze(size: int) -> None:
    if is_too_soon():
        return
    Provider.objects.update(panel_tried=size)
    epochs.renew()
