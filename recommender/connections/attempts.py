"""What becomes of users' attempts to connect when time passes, or a user is merged or erased."""

from collections.abc import Iterable
from datetime import timedelta

from django.db.models.functions import Now

from recommender.connections.models import ConnectionAttempt

# The provider gives a member 30 minutes, and their code five more.
LIFETIME = timedelta(minutes=35)


def merge(from_id: str, into_id: str) -> None:
    """A guest who signs in at the shop on their way back can finish under their new id."""
    ConnectionAttempt.objects.filter(user_id=from_id).update(user_id=into_id)


def forget(user_ids: Iterable[str]) -> None:
    """None of these users' attempts can be finished any more."""
    ConnectionAttempt.objects.filter(user_id__in=user_ids).delete()


def forget_all(**_: object) -> None:
    """For a restore, which may bring back a state that has been used since."""
    ConnectionAttempt.objects.all().delete()


def export(user_id: str) -> list[dict[str, object]]:
    """The user's attempts, without their secrets."""
    theirs = ConnectionAttempt.objects.filter(user_id=user_id).order_by("created_at")
    return [dict(row) for row in theirs.values("created_at", "issuer", "return_to", "outcome")]


def prune() -> None:
    """Deletes those that have expired, finished or not."""
    ConnectionAttempt.objects.filter(created_at__lt=Now() - LIFETIME).delete()
