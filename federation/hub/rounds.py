"""A round as a job. The ledger is its only state, so any worker can take it up at any step."""

import time
from datetime import timedelta
from importlib.util import find_spec

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from federation.hub import fusing, ledger
from federation.hub.attendance import Attendance
from federation.hub.models import Entry, Federation, Seat
from ppsr.ledger import rulings
from ppsr.ledger.state import State, is_quorum
from ppsr.ledger.statements import Closing, Cutoff, Phase
from workers import jobs
from workers.jobs import JobFailed, Lease
from workers.models import Job, Queue

JOB = "round"
PAUSE_SECONDS = 0.3
RETRY_AFTER = timedelta(minutes=5)


@transaction.atomic
def start() -> Job:
    """The job of the round under way, or else of the next."""
    federation = Federation.current(locked=True)
    if job := Job.objects.filter(kind=JOB, finished_at=None).first():
        return job
    state = federation.state()
    if not state.active:
        raise ValidationError("The federation has no members.")
    if not find_spec("jax"):
        raise ValidationError("Training needs jax. Install PPSR with its extra: `ppsr[hub]`.")
    federation.last_started_at = timezone.now()
    federation.save(update_fields=["last_started_at"])
    return jobs.enqueue(JOB, queue=Queue.BATCH, number=state.rounds + (state.round is None))


def start_if_due() -> None:
    """On schedule, and soon after members have called for a rollback."""
    if (federation := Federation.objects.first()) is None:
        return
    state, since = federation.state(), timezone.now() - federation.last_started_at
    is_scheduled = 0 < settings.PPSR_ROUND_HOURS <= since / timedelta(hours=1)
    failed = Job.objects.filter(kind=JOB, state=Job.State.FAILED)
    may_hurry = since > RETRY_AFTER or not failed.filter(finished_at__gt=federation.last_started_at)
    if state.active and (is_scheduled or (may_hurry and rulings.due_rollback(state))):
        start()


def run(lease: Lease, number: int) -> None:
    attendance = Attendance()
    while not _is_over(state := Federation.current().state(), number):
        if not _step(lease, state, attendance):
            time.sleep(PAUSE_SECONDS)
    fusing.drop_superseded(state)
    while waiting := _not_yet_serving(Federation.current().state(), attendance):
        lease.report(f"Waiting for {', '.join(waiting)} to take the result"[:100], 0.9)
        time.sleep(PAUSE_SECONDS)
    closing = Entry.objects.get(kind="closing", round=number).statement
    assert isinstance(closing, Closing)
    serving = Seat.objects.filter(name__in=state.active, serving=_served_round(state))
    with lease.finishing() as result:
        names = sorted(serving.exclude(serving=0).values_list("name", flat=True))
        result |= {"round": number, "outcome": closing.outcome, "serving": names}


def _is_over(state: State, number: int) -> bool:
    return state.rounds - (state.round is not None) >= number


def _step(lease: Lease, state: State, attendance: Attendance) -> bool:
    """Does what is due. False if that is to wait."""
    ruling = rulings.next_ruling(state)
    if ruling is None and state.round:
        lease.report("Fusing, and training MuKGCN", _progress(Phase.FUSE))
        fusing.fuse(lease, state)
        return True
    if ruling is None:
        if not attendance.expected("key", state.active):
            raise JobFailed("No member is online to hand out the members' key.")
        lease.report("Waiting for the members to share a key", 0)
        return False
    if isinstance(ruling, Cutoff) and (waiting := attendance.expected(ruling.phase, ruling.absent)):
        stage = f"{ruling.phase.capitalize()}: waiting for {', '.join(waiting)}"
        lease.report(stage[:100], _progress(ruling.phase))
        return False
    with lease.held(), ledger.writing() as writer:
        if writer.state.size == state.size:
            writer.say(ruling)
    return True


def _not_yet_serving(state: State, attendance: Attendance) -> list[str]:
    """The members online that have yet to sign the last head, or to serve what it holds."""
    online = attendance.expected("serve", state.active)
    # Without a quorum the head cannot count, and no member acts on it.
    is_served = state.adopted is not None and is_quorum(online, state.active)
    holders = state.epochs[state.adopted.epoch - 1].envelopes if is_served and state.adopted else {}
    return [
        seat.name
        for seat in Seat.objects.filter(name__in=online).order_by("name")
        if seat.signed < state.size
        or (seat.name in holders and seat.serving != _served_round(state))
    ]


def _served_round(state: State) -> int:
    return state.adopted.fusion.round if state.adopted else 0


def _progress(phase: Phase) -> float:
    return list(Phase).index(phase) / len(Phase)
