"""Step 0 at the provider, as jobs: an offer, a job for each chunk of the panel, an activation."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db.models import F

from ppsr.exchange import messages
from ppsr.exchange.recommender_rows import encrypt_rows
from ppsr.exchange.terms import ExchangeError, Method
from ppsr_party.calls import Refused
from ppsr_party.privacy import keyring
from recommender.exchange import epochs, social_lists
from recommender.exchange.client import ProviderClient, calling
from recommender.models import Epoch
from workers import jobs
from workers.jobs import JobFailed, Lease
from workers.models import Priority, Queue

# More would be a provider's way to flood the job table.
MOST_CHUNKS = 200_000


def offer(lease: Lease, reference: str) -> None:
    if (epoch := _epoch(reference, Epoch.State.OFFERED)) is None:
        lease.finish()
        return
    methods = epochs.methods(epoch.panel_size)
    with _calling(epoch) as client:
        message = messages.Offer(
            version=1,
            panel_size=epoch.panel_size,
            methods=methods,
            modulus=bytes(epoch.key.public),
            slots=epoch.slots,
        )
        accepted = client.offer(epoch.reference, message)
        count = -(-epoch.panel_size // accepted.chunk_size)
        if accepted.method not in methods or count > MOST_CHUNKS:
            raise ExchangeError("The provider accepted the epoch on terms that were not offered.")
    chunks = [
        {"reference": reference, "chunk": chunk, "size": accepted.chunk_size}
        for chunk in range(count)
    ]
    # Until some epoch serves, every user is waiting for this one.
    priority = Priority.BACKLOG if epochs.serving() else Priority.BLOCKING
    with lease.finishing():
        row = Epoch.objects.filter(reference=reference)
        if row.update(state=Epoch.State.UPLOADING, method=accepted.method):
            jobs.enqueue_many(epochs.CHUNK_JOB, chunks, queue=Queue.EXCHANGE, priority=priority)


def send_chunk(lease: Lease, reference: str, chunk: int, size: int) -> None:
    if (epoch := _epoch(reference, Epoch.State.UPLOADING)) is None:
        lease.finish()
        return
    positions = range(epoch.panel_size)[chunk * size : (chunk + 1) * size]
    with _calling(epoch) as client:
        client.send_members(epoch.reference, chunk, _members(epoch, positions))
    with lease.finishing():
        row = Epoch.objects.filter(reference=reference)
        row.update(uploaded=F("uploaded") + len(positions))
        if row.filter(uploaded=F("panel_size")).exists():
            epochs.enqueue_step(epochs.ACTIVATE_JOB, reference)


def _members(epoch: Epoch, positions: range) -> messages.Members:
    social_ids, preferences = epochs.read_members(epoch.member_set.all(), positions, epoch.slots)
    rows = b""
    if epoch.method == Method.STORED_ROWS:
        rows = encrypt_rows(keyring.open_paillier(epoch.key.fingerprint), preferences.toarray())
    return messages.Members(version=1, social_ids=list(map(social_ids.get, positions)), rows=rows)


def activate(lease: Lease, reference: str) -> None:
    if (epoch := _epoch(reference, Epoch.State.UPLOADING)) is None:
        lease.finish()
        return
    with _calling(epoch) as client:
        client.activate(epoch.reference)
    with lease.finishing():
        epochs.lock()
        if Epoch.objects.filter(reference=reference).update(state=Epoch.State.SERVING):
            Epoch.objects.filter(pk__lt=epoch.pk).delete()
            social_lists.resume_postponed()


def _epoch(reference: str, state: Epoch.State) -> Epoch | None:
    """None if it has been replaced, refused or offered again since the job was queued."""
    return (
        Epoch.objects.filter(reference=UUID(reference), state=state).select_related("key").first()
    )


@contextmanager
def _calling(epoch: Epoch) -> Iterator[ProviderClient]:
    try:
        with calling() as client:
            yield client
    except Refused as refusal:
        row = Epoch.objects.filter(reference=epoch.reference)
        row.update(state=Epoch.State.REFUSED, refusal=str(refusal))
        social_lists.resume_postponed()
        raise JobFailed(refusal) from None
