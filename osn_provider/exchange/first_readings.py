"""Keeps an exchange from starting while its target's account has not been read from Mastodon.

Until then the provider stores nothing of it, so it takes no worker, quota or budget.
"""

import time
from collections.abc import Collection, Mapping
from datetime import timedelta
from uuid import UUID

from django.db.models import Q
from django.db.models.functions import Now

from osn_provider.mastodon import readings
from osn_provider.mastodon.models import Reading
from osn_provider.models import Link, Partner
from ppsr.exchange.messages import STILL_READING
from ppsr_party.api.problems import Problem
from workers.models import Job

POLL_SECONDS = 0.05
# A job that has not ended by then is stuck, and no request is held for it.
LONGEST_JOB = timedelta(seconds=30)


class StillReading(Problem):
    """The partner is to ask again later."""

    def __init__(self) -> None:
        super().__init__(404, STILL_READING.code, STILL_READING.detail)


def unread(wanted: Mapping[UUID, Link]) -> dict[UUID, Problem]:
    """Those of the exchanges that cannot start yet."""
    awaited = readings.awaited([link.account_id for link in wanted.values()])
    return {
        reference: StillReading()
        for reference, link in wanted.items()
        if link.account_id in awaited
    }


def wait(partner: Partner, social_ids: Collection[str], *, seconds: float) -> None:
    """Returns once any of the targets can go on, or no reading of theirs is about to end."""
    links = partner.link_set.filter(social_id__in=social_ids)
    accounts = list(links.values_list("account", flat=True))
    deadline = time.monotonic() + seconds
    while (
        len(readings.awaited(accounts)) == len(social_ids)
        and time.monotonic() < deadline
        and _is_being_read(accounts)
    ):
        time.sleep(POLL_SECONDS)


def _is_being_read(accounts: Collection[int]) -> bool:
    untroubled = Reading.objects.filter(account__in=accounts, failures=0)
    return Job.objects.filter(
        Q(state=Job.State.RUNNING) | Q(due_at__lte=Now()),
        kind=readings.READ_JOB,
        arguments__reading__in=list(untroubled.values_list("pk", flat=True)),
        finished_at=None,
        created_at__gt=Now() - LONGEST_JOB,
    ).exists()
