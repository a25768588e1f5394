"""The provider's jobs and periodic duties."""

from osn_provider import retention
from osn_provider.exchange import intake, panels, protocol
from ppsr_party.records import transfers
from workers.models import Queue
from workers.tasks import PRUNE_SECONDS, every, register

register(
    Queue.EXCHANGE,
    {
        intake.WEIGH_JOB: protocol.weigh_panel,
        intake.RANK_JOB: protocol.rank_slots,
        panels.DISCARD_JOB: panels.discard_replaced,
    },
)
register(Queue.EXCHANGE, transfers.HANDLERS)
every(PRUNE_SECONDS, retention.prune)
