"""A member fuses the uploads itself, and serves only a graph that came out the same."""

import msgspec
from django.db import transaction

from federation.member import results
from federation.member.models import CheckedFusion, Membership
from federation.member.turn import Turn
from ppsr.federation import neighbourhood
from ppsr.federation.fusion import fuse
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.pooled import PooledModel
from ppsr.federation.terms import FederationError
from ppsr.ledger import signing
from ppsr.ledger.state import Adopted
from ppsr.ledger.statements import Fusion


def is_due(turn: Turn) -> bool:
    """Whether a co-signed head holds a result that this member has yet to take up."""
    adopted = turn.state.adopted
    if adopted is None or turn.membership.counted < adopted.size:
        return False
    waiting = {"is_served": False, "refusal": ""}
    settled = CheckedFusion.objects.filter(round=adopted.fusion.round).exclude(**waiting)
    return not settled.exists() and turn.members_key(adopted.epoch) is not None


def check(turn: Turn, fusion: Fusion, epoch: int) -> str:
    """Stores the result, ready to serve, or else returns why not."""
    checked = CheckedFusion.objects.filter(round=fusion.round).values_list("refusal", flat=True)
    if (refusal := checked.first()) is not None:
        return refusal
    try:
        _store(turn, fusion, epoch)
    except FederationError as error:
        CheckedFusion(round=fusion.round, refusal=str(error)).save()
        return str(error)
    return ""


@transaction.atomic
def publish(adopted: Adopted) -> None:
    # While the result was being checked, it may have been rolled back, or this member have left.
    membership = Membership.current(locked=True)
    if membership.poll_at and membership.state().adopted == adopted:
        results.publish(adopted.fusion.round)


def _store(turn: Turn, fusion: Fusion, epoch: int) -> None:
    graph = fuse({name: turn.download(digest) for name, digest in fusion.uploads.items()})
    encoded = graph.encode()
    if signing.digest(encoded) != fusion.graph:
        raise FederationError("The hub's graph is not the fusion of the uploads that it names.")
    network = Network.decode(turn.hub.file(fusion.model, Network.LIMIT))
    pooled = PooledModel.build(graph, network).encode()
    own = turn.holdings(epoch)
    results.store(
        results.Result(fusion.round, turn.name, turn.terms, own.keys, pooled),
        graph=encoded,
        names=msgspec.msgpack.encode(neighbourhood.names_in(graph, own)),
    )
