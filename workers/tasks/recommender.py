from recommender import retention
from recommender.exchange import protocol, social_lists
from recommender.training import run, schedule
from workers import jobs
from workers.models import Queue
from workers.runner import Handler
from workers.tasks import every, serve

HANDLERS: dict[str, Handler] = {social_lists.JOB: protocol.run_exchange, schedule.JOB: run.train}

serve(HANDLERS, [Queue.EXCHANGE, Queue.BATCH])
every(10, schedule.train_if_due)
every(600, retention.prune)
every(600, jobs.prune)
