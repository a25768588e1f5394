"""What is stored, or can be fetched, about the users whom a validation holds out."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from django.db.models import F
from django.db.models.functions import Now

from recommender.exchange import social_lists, waiting
from recommender.models import Exchange, User

# How long to wait for a provider that is away, and for exchanges that are merely slow.
PATIENCE_SECONDS = 8
LONGEST_WAIT_SECONDS = 900


def run_exchanges(users: Collection[int], progress: Callable[[float], None]) -> str:
    """Runs those that are missing. Returns why some gave no list, or nothing."""
    if not users or not social_lists.possible():
        return ""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS

    def report(done: int, total: int) -> None:
        progress(done / (total or 1))
        if done < total and time.monotonic() > deadline:
            raise waiting.Stalled("The held-out users' exchanges are taking too long.")

    try:
        waiting.run_missing(
            User.objects.filter(pk__in=users), patience=PATIENCE_SECONDS, progress=report
        )
    except waiting.Stalled as reason:
        return str(reason)
    failed = Exchange.objects.filter(user__in=users, items=None).exclude(refusal="not_linked")
    return failed.values_list("job__error", flat=True).first() or ""


def stored_lists(users: Sequence[int]) -> dict[int, list[int]]:
    current = Exchange.objects.filter(social_id=F("user__social_id"), expires_at__gt=Now())
    lists = current.filter(user__in=users).values_list("user", "items")
    return {user: items for user, items in lists if items}


def features(users: Sequence[int]) -> dict[int, dict[str, Any]]:
    return dict(User.objects.filter(pk__in=users).values_list("pk", "features"))
