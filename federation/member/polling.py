"""Members call the hub, and never the other way. A poll is light; duties run as a job."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db.models.functions import Now

from federation.member import duties, replication
from federation.member.context import Context
from federation.member.models import CheckedFusion, Membership
from ppsr.ledger.statements import Violation
from ppsr_party.calls import Refused, Unavailable
from workers import jobs
from workers.jobs import JobFailed, Lease, RetryLater
from workers.models import Job, Queue

JOB = "federate"
POLL_SECONDS = 3
# How long a poll keeps the next one away, so that a slow hub ties up one worker at most.
HOLD = timedelta(seconds=40)
PAUSE_AFTER_ERROR = timedelta(seconds=10)
PAUSE_AFTER_FAILURE = timedelta(minutes=2)


def poll() -> None:
    """Outside a federation, this is one query that finds nothing."""
    if not Membership.objects.filter(poll_at__lte=Now()).update(poll_at=Now() + HOLD):
        return
    own_jobs = Job.objects.filter(kind=JOB)
    is_stuck = own_jobs.filter(state="failed", finished_at__gt=Now() - PAUSE_AFTER_FAILURE).exists()
    failure = ""
    try:
        context = Context(replication.sync(is_able=not is_stuck and _is_in_step()))
        if not (is_stuck or own_jobs.filter(finished_at=None).exists()) and duties.next_duty(
            context
        ):
            jobs.enqueue(JOB, queue=Queue.BATCH)
    except (Unavailable, Refused, Violation) as error:
        failure = str(error)
    pause = PAUSE_AFTER_ERROR if failure else timedelta()
    Membership.objects.exclude(poll_at=None).update(poll_at=Now() + pause, last_error=failure)


def do_duties(lease: Lease) -> None:
    try:
        context = Context(replication.sync())
        while duty := duties.next_duty(context):
            lease.report(duty.__name__.replace("_", " ").capitalize(), 0.5)
            context = _attempt(duty, context)
    except Unavailable as error:
        raise RetryLater(str(error)) from None
    except (Refused, Violation) as error:
        raise JobFailed(str(error)) from None
    except ValidationError:
        if Membership.objects.exists():
            raise
    lease.finish()


def _attempt(duty: duties.Duty, context: Context) -> Context:
    try:
        duty(context)
    except Refused:
        # No fault, if the ledger has moved on meanwhile.
        if replication.sync().state().size == context.state.size:
            raise
    after = Context(replication.sync())
    if after.state.size == context.state.size and duties.next_duty(after) is duty:
        raise JobFailed("The hub took this member's entry, and left it out of the ledger.")
    return after


def _is_in_step() -> bool:
    membership = Membership.current()
    adopted = membership.state().result
    refused = CheckedFusion.objects.exclude(refusal="")
    has_refused = adopted and refused.filter(round=adopted.fusion.round).exists()
    return not membership.last_error and not has_refused
