"""The recommender's jobs and periodic duties."""

from recommender import retention
from recommender.exchange import contact, epochs, offers, protocol, social_lists, upload
from recommender.training import job, schedule
from workers.models import Queue
from workers.tasks import PRUNE_SECONDS, every, register

register(Queue.BATCH, {schedule.JOB: job.train, epochs.FREEZE_JOB: epochs.freeze_now})
register(
    Queue.EXCHANGE,
    {
        offers.OFFER_JOB: upload.offer,
        offers.CHUNK_JOB: upload.send_chunk,
        offers.ACTIVATE_JOB: upload.activate,
        social_lists.JOB: protocol.run_exchange,
    },
)
every(10, schedule.train_if_due)
every(60, contact.keep_in_touch)
every(600, epochs.renew_if_due)
every(PRUNE_SECONDS, retention.prune, retention.forget_erased)
