"""Step 0 at the provider, as jobs: an offer, a job for each chunk of the panel, an activation."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db.models import F

from ppsr.exchange import messages
from ppsr.exchange.commitments import Bases
from ppsr.exchange.identity import verified_bases
from ppsr.exchange.key_proofs import prove_key
from ppsr.exchange.row_proofs import Statement, prove_rows
from ppsr.exchange.terms import SKETCH_LENGTH, ExchangeError, Method
from ppsr_party.calls import Refused
from ppsr_party.privacy import keyring
from recommender.exchange import epochs, first_lists, social_lists
from recommender.exchange.client import ProviderClient, calling
from recommender.exchange.models import Epoch
from workers import jobs
from workers.jobs import JobFailed, Lease
from workers.models import Priority, Queue

# More would be a provider's way to flood the job table.
MOST_CHUNKS = 200_000


def offer(lease: Lease, reference: str) -> None:
    if (epoch := _epoch(reference, Epoch.State.OFFERED)) is None:
        lease.finish()
        return
    message = messages.Offer(
        version=2,
        panel_size=epoch.panel_size,
        method=Method(epoch.method),
        modulus=bytes(epoch.key.public),
    )
    with _calling(epoch) as client:
        accepted = client.offer(epoch.reference, message)
        count = -(-epoch.panel_size // accepted.chunk_size)
        if count > MOST_CHUNKS or (accepted.bases is None) != (epoch.method == Method.DIRECT):
            raise ExchangeError("The provider accepted the epoch on terms that were not offered.")
        if accepted.bases:
            # The key's proof commits to its primes, so the bases must first be known to hide them.
            bases = verified_bases(accepted.bases, client.provider.fingerprint)
            blum, factors = prove_key(keyring.open_paillier(epoch.key.fingerprint), bases)
            proof = messages.KeyProof(version=2, blum_proof=blum, factors_proof=factors)
            client.prove_key(epoch.reference, proof)
    chunks = [
        {"reference": reference, "chunk": chunk, "size": accepted.chunk_size}
        for chunk in range(count)
    ]
    # Until some epoch serves, every user is waiting for this one.
    priority = Priority.BACKLOG if epochs.serving() else Priority.BLOCKING
    with lease.finishing():
        row = Epoch.objects.filter(reference=reference)
        if row.update(
            state=Epoch.State.UPLOADING, bases=accepted.bases and accepted.bases.published
        ):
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
    """One who has left since is sent with no id, and a row of zeros."""
    chunk = epoch.member_set.filter(position__gte=positions.start, position__lt=positions.stop)
    present = {member.position: member for member in chunk.exclude(social_id="").defer("columns")}
    social_ids = [present[at].social_id if at in present else None for at in positions]
    if epoch.bases is None:
        return messages.Members(version=2, social_ids=social_ids, rows=b"")
    key = keyring.open_paillier(epoch.key.fingerprint)
    statement = Statement(key.public, Bases.from_bytes(bytes(epoch.bases)), epoch.reference.bytes)
    rows = [present[at].row if at in present else [0] * SKETCH_LENGTH for at in positions]
    proved = prove_rows(key, statement, positions.start, rows)
    return messages.Members(version=2, social_ids=social_ids, rows=statement.encode(proved))


def activate(lease: Lease, reference: str) -> None:
    if (epoch := _epoch(reference, Epoch.State.UPLOADING)) is None:
        lease.finish()
        return
    with _calling(epoch) as client:
        client.activate(epoch.reference)
    with lease.finishing():
        # It locks users, and whoever writes a user locks the epochs only afterwards.
        first_lists.request_all()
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
