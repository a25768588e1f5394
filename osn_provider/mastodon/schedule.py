"""When members are read: a new one at once, and the others in a slow round."""

import time
from contextlib import suppress
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from osn_provider import consent
from osn_provider.mastodon import reader, readings, revoking
from osn_provider.mastodon.failures import RATE_LIMITED, Failure, RateLimited
from osn_provider.mastodon.models import Reading
from osn_provider.models import Link
from workers import jobs
from workers.jobs import Lease
from workers.models import Job, Priority, Queue

TURN_JOB = "read_members"
# The round takes a turn this often, and starts on no further member after so many calls. With
# the last member's, that is about 200 calls in five minutes, of the 300 that Mastodon allows.
TURN_SECONDS, TURN_CALLS = 15, 8
# Nor does it start on one after this long, since exchanges need the same workers.
LONGEST_TURN_SECONDS = 5
# A first reading that needs more goes on in a further job, behind those that are waiting.
PAGES_PER_JOB = 5
# Long enough to mend a pairing, or to extend an agreement that ended by oversight.
PARTNER_GRACE = timedelta(days=7)


def read_member(lease: Lease, reading: int) -> None:
    """If it fails, the reading says why and the round tries again."""
    row = Reading.objects.filter(pk=reading).first()
    if row:
        with suppress(Failure):
            _claim_and_read(row, PAGES_PER_JOB)
    lease.finish()


def revoke_tokens(lease: Lease) -> None:
    """The round takes up those that are left."""
    revoking.revoke_due(TURN_CALLS)
    lease.finish()


def queue_turn() -> None:
    """One turn at a time, and none until a rate limit that was reached has been reset."""
    is_queued = Job.objects.filter(kind=TURN_JOB, finished_at=None).exists()
    is_limited = Reading.objects.filter(last_error=RATE_LIMITED, due_at__gt=Now()).exists()
    if not is_queued and not is_limited and (_due().exists() or revoking.due().exists()):
        jobs.enqueue(TURN_JOB, queue=Queue.EXCHANGE, priority=Priority.BACKLOG)


def take_turn(lease: Lease) -> None:
    """Members who are still waiting for their first reading come first."""
    deadline = time.monotonic() + LONGEST_TURN_SECONDS
    calls = revoking.revoke_due(TURN_CALLS // 2)
    unread = Q(read_at=None)
    with suppress(RateLimited):
        # A failure ends only its own queue, so new members who always fail hold up nobody else.
        for queue in (_due().filter(unread), _due().exclude(unread)):
            calls = _read_in_order(queue, calls, deadline)
    lease.finish()


def _read_in_order(queue: QuerySet[Reading], calls: int, deadline: float) -> int:
    """Until one fails or the turn is over. Takes and returns the turn's number of calls."""
    while calls < TURN_CALLS and time.monotonic() < deadline:
        reading = queue.first()
        if reading is None:
            break
        try:
            calls += _claim_and_read(reading, max(TURN_CALLS - calls - 2, 1))
        except RateLimited:
            raise
        except Failure:
            return calls + reader.FIRST_CALLS
    return calls


def _claim_and_read(reading: Reading, most_pages: int) -> int:
    # If the worker dies of this reading, the round goes on with the others.
    Reading.objects.filter(pk=reading.pk).update(due_at=Now() + readings.CLAIM)
    return reader.step(reading, most_pages)


def _due() -> QuerySet[Reading]:
    """Nothing is read for a partner that is revoked, or whose agreement has ended."""
    links = Link.objects.filter(account=OuterRef("account")).exclude(_partner_ended(timedelta()))
    return Reading.objects.filter(Exists(links), due_at__lte=Now()).order_by("due_at")


def _partner_ended(ago: timedelta) -> Q:
    return Q(partner__revoked_at__lte=Now() - ago) | Q(partner__expires_at__lte=Now() - ago)


def end_unused() -> None:
    """Ends the readings whose partners have all been deleted, or ended a while ago."""
    links = Link.objects.filter(account=OuterRef("account"))
    unused = Reading.objects.filter(~Exists(links.exclude(_partner_ended(PARTNER_GRACE))))
    for account in unused.values_list("account", flat=True):
        ended = Link.objects.filter(_partner_ended(PARTNER_GRACE), account=account)
        consent.withdraw(ended, "link ended with its partner")
        readings.end_unlinked([account])
