"""The hub's own work in a round: the fused graph, and MuKGCN trained on it."""

import logging

from federation.hub import ledger
from federation.hub.models import File
from ppsr.federation import fusion
from ppsr.federation.graph import Graph
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Upload
from ppsr.ledger import signing
from ppsr.ledger.state import State
from ppsr.ledger.statements import Closing, Fusion, Outcome, Phase
from workers.jobs import Lease

logger = logging.getLogger(__name__)


def fuse(lease: Lease, state: State) -> None:
    number, uploads = state.rounds, state.standing
    try:
        graph = fusion.fuse({name: _upload(name, digest) for name, digest in uploads.items()})
        files = [graph.encode(), train(graph)]
    except FederationError as error:
        logger.error("Round %d has no result: %s", number, error)
        files = []
    with lease.held(), ledger.writing() as writer:
        round = writer.state.round
        # Otherwise a member left meanwhile, and the caller starts over without it.
        if round and round.phase is Phase.FUSE and writer.state.standing == uploads:
            digests = [ledger.store(file, is_evidence=False) for file in files]
            writer.say(
                Fusion(number, uploads, *digests) if files else Closing(number, Outcome.FAILED)
            )


def train(graph: Graph) -> bytes:
    # Imported here, so that only the process that trains loads jax.
    from ppsr.federation.mukgcn import training

    return training.train(graph).encode()


def drop_superseded(state: State) -> None:
    fusions = [state.adopted and state.adopted.fusion, state.round and state.round.fusion]
    kept = [digest for each in fusions if each for digest in (each.graph, each.model)]
    File.objects.filter(is_evidence=False).exclude(digest__in=kept).only("pk").delete()


def _upload(member: str, digest: str) -> Upload:
    content = ledger.stored(digest)
    if content is None or signing.digest(content) != digest:
        raise FederationError(f"{member}'s stored upload is damaged. Run `ppsr hub verify`.")
    return Upload.decode(content)
