"""Telling the provider of the links that no user holds: those that ended, or never arrived."""

from contextlib import suppress

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from ppsr_party.calls import Refused
from recommender.connections.models import UnsettledRedemption
from recommender.exchange import links
from recommender.exchange.client import ProviderClient, calling
from recommender.exchange.models import EndedLink
from workers import jobs
from workers.jobs import JobFailed, Lease, RetryLater
from workers.models import Queue

JOB = "report ended links"


def report(client: ProviderClient) -> None:
    """A link from a lost redemption ends like any other, so it stays if a user does hold it."""
    for lost in _lost_redemptions():
        digests = client.cancel(lost.reference)
        with transaction.atomic():
            EndedLink.objects.bulk_create(EndedLink(digest=digest) for digest in digests)
            lost.delete()
    links.report_ended(client.end_links)


def report_soon() -> None:
    """Has a worker report as soon as the caller's transaction commits."""
    jobs.enqueue(JOB, queue=Queue.EXCHANGE)


def run_job(lease: Lease) -> None:
    """It tries once. What it cannot report waits for the calls of every minute."""
    _try_to_report()
    lease.finish()


def report_if_due() -> None:
    """For every minute. The poll of the notices sees to the links that have simply ended."""
    if _lost_redemptions().exists():
        _try_to_report()


def prune() -> None:
    """Gives up on what no provider has been there to hear of."""
    UnsettledRedemption.objects.filter(due_at__lt=Now() - links.LONGEST_WAIT).delete()


def _try_to_report() -> None:
    with suppress(Refused, JobFailed, RetryLater), calling() as client:
        report(client)


def _lost_redemptions() -> QuerySet[UnsettledRedemption]:
    return UnsettledRedemption.objects.filter(due_at__lte=Now())
