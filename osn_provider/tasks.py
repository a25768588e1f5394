"""The provider's jobs and periodic duties."""

from celery import signals

from osn_provider import network, retention
from osn_provider.connections import unfinished, visits
from osn_provider.exchange import direct, intake, panels, sketches, uploads
from ppsr_party.records import transfers
from workers.models import Queue
from workers.tasks import PRUNE_SECONDS, every, register

register(
    Queue.EXCHANGE,
    {
        intake.WEIGH_JOB: direct.weigh_panel,
        intake.RANK_JOB: direct.rank_slots,
        intake.SUM_JOB: sketches.sum_sketches,
        uploads.STEP_JOB: uploads.run_step,
        panels.DISCARD_JOB: panels.discard_replaced,
    },
)
register(Queue.EXCHANGE, transfers.HANDLERS)
every(PRUNE_SECONDS, retention.prune, unfinished.prune, visits.prune)


@signals.worker_process_init.connect
def keep_network(**_: object) -> None:
    """So that the matrices are there before an exchange needs them."""
    network.start()
