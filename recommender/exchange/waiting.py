"""Running the missing exchanges of many users, for batch jobs that can afford to wait."""

import time
from collections.abc import Callable

from django.db.models import QuerySet

from recommender.exchange import pairing, social_lists
from recommender.models import Exchange, User
from workers import jobs
from workers.models import Priority, Queue

POLL_SECONDS = 0.5


class Stalled(Exception):
    """No exchange is getting through. They stay queued."""


def run_missing(
    users: QuerySet[User], *, patience: float, progress: Callable[[int, int], None]
) -> None:
    """Returns when each user has a list or a refusal. `progress` is told (done, total).

    Raises Stalled once the provider or the workers have been away for `patience` seconds.
    """
    social_lists.request(users, Priority.BACKLOG, insist=True)
    unfinished = Exchange.objects.filter(user__in=users, job__isnull=False, job__finished_at=None)
    total = left = unfinished.count()
    last_progress = time.monotonic()
    while left:
        progress(total - left, total)
        time.sleep(POLL_SECONDS)
        before, left = left, unfinished.count()
        if left >= before and time.monotonic() - last_progress < patience:
            continue
        if left >= before:
            _raise_if_stalled()
        last_progress = time.monotonic()
    progress(total, total)


def _raise_if_stalled() -> None:
    if (provider := pairing.current()) and provider.trouble:
        raise Stalled(provider.trouble)
    if not jobs.is_served(Queue.EXCHANGE):
        raise Stalled("No worker is serving the exchange queue. Run `ppsr up`.")
