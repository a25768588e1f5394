from federation.member import polling, previews
from recommender import retention
from recommender.exchange import contact, epochs, offers, protocol, social_lists, upload
from recommender.training import run, schedule
from workers.models import Queue
from workers.runner import Handler
from workers.tasks import every, prune, serve

HANDLERS: dict[str, Handler] = {
    schedule.JOB: run.train,
    epochs.FREEZE_JOB: epochs.freeze_now,
    offers.OFFER_JOB: upload.offer,
    offers.CHUNK_JOB: upload.send_chunk,
    offers.ACTIVATE_JOB: upload.activate,
    social_lists.JOB: protocol.run_exchange,
    polling.JOB: polling.do_duties,
    previews.JOB: previews.prepare,
}

serve(HANDLERS, [Queue.EXCHANGE, Queue.BATCH])
every(polling.POLL_SECONDS, polling.poll)
every(10, schedule.train_if_due)
every(60, contact.keep_in_touch)
every(600, epochs.renew_if_due)
prune(retention.prune, retention.forget_erased)
