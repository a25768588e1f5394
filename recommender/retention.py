"""Deletes what has outlived its use, and the models that an erased user had a part in."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Max, OuterRef, QuerySet
from django.db.models.functions import Now

from ppsr_party.records import revisions, store
from recommender.browser import guests
from recommender.exchange import lifetimes, links
from recommender.models import Answer, Erasure, Feedback, ModelVersion, User
from recommender.scenarios.models import Assignment
from recommender.tables import LIVE_MODEL, USERS
from recommender.training import job, schedule
from workers.models import Job

GUESTS_AT_ONCE = 10_000


def prune() -> None:
    lifetimes.prune()
    links.prune()
    store.delete(USERS, User.objects.filter(pk__in=guests.expired()[:GUESTS_AT_ONCE]))
    oldest_kept = Now() - timedelta(days=settings.PPSR_ANSWER_DAYS)
    # Like the answers, they say only what was shown.
    Feedback.objects.impressions().filter(timestamp__lt=oldest_kept).delete()
    old = Answer.objects.filter(created_at__lt=oldest_kept)
    # An experiment counts the feedback that cites its answers, so those stay until its last count.
    running = Assignment.objects.filter(
        pk=OuterRef("assignment"), experiment__count_after__isnull=False
    )
    old.exclude(
        Exists(running) & Exists(Feedback.objects.filter(answer_id=OuterRef("pk")))
    ).delete()


@transaction.atomic
def forget_erased() -> None:
    """Trains half way to the deadline if the schedule has not, and deletes just before it."""
    deadline = timedelta(days=settings.PPSR_ERASURE_DAYS)
    is_training = Job.objects.filter(kind=schedule.JOB, finished_at=None).exists()
    aging = _trained_before(_erased(ago=deadline / 2))
    # A pinned model stays until the deadline, so it is enough that its successor is ready.
    has_successor = (
        aging.filter(is_pinned=True).exists()
        and ModelVersion.objects.exclude(pk__in=aging).exists()
    )
    if aging.filter(is_live=True).exists() and not (is_training or has_successor):
        schedule.train_now(force=True)
    due = _erased(ago=deadline - timedelta(hours=1))
    outdated = _trained_before(due)
    was_live = outdated.filter(is_live=True).exists()
    outdated.delete()
    if was_live and (newest := ModelVersion.objects.aggregate(pk=Max("pk"))["pk"]):
        job.make_live(newest)
    elif was_live:
        revisions.advance(LIVE_MODEL)
    if not is_training:
        due.delete()


def _erased(ago: timedelta) -> QuerySet[Erasure]:
    return Erasure.objects.filter(at__lte=Now() - ago)


def _trained_before(erasures: QuerySet[Erasure]) -> QuerySet[ModelVersion]:
    revision = erasures.aggregate(last=Max("feedback_revision", default=0))["last"]
    return ModelVersion.objects.filter(feedback_revision__lt=revision)
