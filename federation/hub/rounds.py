"""A round as a job. The ledger is its only state, so any worker can take it up at any step."""

import logging
import time
from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from federation.hub import ledger
from federation.hub.models import Admission, Entry, Federation, File
from ppsr.federation.graph import Graph, fuse
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Upload
from ppsr.ledger import rulings, signing
from ppsr.ledger.state import State, is_quorum
from ppsr.ledger.statements import Closing, Cutoff, Fusion, Outcome, Phase
from workers import jobs
from workers.jobs import JobFailed, Lease
from workers.models import Job, Queue


class Attendance:
    """Members cannot be seen while the hub is down, so a worker's count starts when it does."""

    def __init__(self) -> None:
        self._began = timezone.now()
        self._stage, self._stage_began = "", time.monotonic()

    def expected(self, stage: str, names: Collection[str]) -> list[str]:
        """Those of `names` that have called lately, unless the stage has run out of time."""
        if stage != self._stage:
            self._stage, self._stage_began = stage, time.monotonic()
        if time.monotonic() - self._stage_began >= settings.PPSR_PHASE_MINUTES * 60:
            return []
        lately = timezone.now() - timedelta(seconds=settings.PPSR_ABSENT_SECONDS)
        if self._began > lately:
            return sorted(names)
        admissions = Admission.objects.filter(name__in=names, seen_at__gt=lately)
        return sorted(admissions.values_list("name", flat=True))


JOB = "round"
PAUSE_SECONDS = 0.3
RETRY_AFTER = timedelta(minutes=5)


@transaction.atomic
def start() -> Job:
    """The job of the round under way, or else of the next."""
    federation = Federation.current(locked=True)
    if job := Job.objects.filter(kind=JOB, finished_at=None).first():
        return job
    if reason := federation.recovery_wait():
        raise ValidationError(reason)
    state = federation.state()
    if not state.active:
        raise ValidationError("The federation has no members.")
    federation.last_started_at = timezone.now()
    federation.save(update_fields=["last_started_at"])
    return jobs.enqueue(JOB, queue=Queue.BATCH, number=state.rounds + (state.round is None))


def start_if_due() -> None:
    """On schedule, and soon after a rollback or a departure has taken the result away."""
    if (federation := Federation.objects.first()) is None or federation.restored_at:
        return
    state, since = federation.state(), timezone.now() - federation.last_started_at
    is_scheduled = 0 < settings.PPSR_ROUND_HOURS <= since / timedelta(hours=1)
    failed = Job.objects.filter(kind=JOB, state=Job.State.FAILED)
    may_retry = since > RETRY_AFTER or not failed.filter(finished_at__gt=federation.last_started_at)
    is_needed = rulings.due_rollback(state) or _has_just_lost_a_source(state)
    if state.active and (is_scheduled or (may_retry and is_needed)):
        start()


def _has_just_lost_a_source(state: State) -> bool:
    """Whether a member whose upload is in the result has gone since the last round opened."""
    sources = state.adopted.fusion.uploads if state.adopted else {}
    exits = [state.members[name].last_entry for name in sources if name not in state.active]
    return bool(exits) and not Entry.objects.filter(kind="opening", index__gt=max(exits)).exists()


def run(lease: Lease, number: int) -> None:
    if reason := Federation.current().recovery_wait():
        raise ledger.Recovering(reason)
    attendance = Attendance()
    while not _is_over(state := Federation.current().state(), number):
        if not _step(lease, state, attendance):
            time.sleep(PAUSE_SECONDS)
    drop_superseded(state)
    while waiting := _not_yet_serving(Federation.current().state(), attendance):
        lease.report(f"Waiting for {', '.join(waiting)} to take the result"[:100], 0.9)
        time.sleep(PAUSE_SECONDS)
    closing = Entry.objects.get(kind="closing", round=number).statement
    assert isinstance(closing, Closing)
    serving = Admission.objects.filter(name__in=state.active, serving=_served_round(state))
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
        _fuse(lease, state)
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
    is_served = state.result is not None and is_quorum(online, state.active)
    version = state.result.key_version if is_served and state.result else 0
    holders = state.key_versions[version - 1].envelopes if version else {}
    return [
        admission.name
        for admission in Admission.objects.filter(name__in=online).order_by("name")
        if admission.signed < state.size
        or (admission.name in holders and admission.serving != _served_round(state))
    ]


def _served_round(state: State) -> int:
    return state.result.fusion.round if state.result else 0


def _progress(phase: Phase) -> float:
    return list(Phase).index(phase) / len(Phase)


logger = logging.getLogger(__name__)


def _fuse(lease: Lease, state: State) -> None:
    number, uploads = state.rounds, state.current_uploads
    try:
        graph = fuse({name: _upload(name, digest) for name, digest in uploads.items()})
        files = [graph.encode(), train(graph)]
    except FederationError as error:
        logger.error("Round %d has no result: %s", number, error)
        files = []
    with lease.held(), ledger.writing() as writer:
        round = writer.state.round
        # Otherwise a member left meanwhile, and the caller starts over without it.
        if round and round.phase is Phase.FUSE and writer.state.current_uploads == uploads:
            digests = [ledger.store(file, is_evidence=False) for file in files]
            writer.say(
                Fusion(number, uploads, *digests) if files else Closing(number, Outcome.FAILED)
            )


def train(graph: Graph) -> bytes:
    # Imported here, so that only the process that trains loads jax.
    from ppsr.federation.mukgcn import training

    return training.train(graph).encode()


def results_in_use(state: State) -> list[str]:
    """The digests of the graphs and models that members may still ask for."""
    fusions = [state.adopted and state.adopted.fusion, state.round and state.round.fusion]
    return [digest for each in fusions if each for digest in (each.graph, each.model)]


def drop_superseded(state: State) -> None:
    kept = results_in_use(state)
    File.objects.filter(is_evidence=False).exclude(digest__in=kept).only("pk").delete()


def _upload(member: str, digest: str) -> Upload:
    content = ledger.stored(digest)
    if content is None or signing.digest(content) != digest:
        raise FederationError(f"{member}'s stored upload is damaged. Verify the ledger.")
    return Upload.decode(content)
