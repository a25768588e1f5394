from federation.hub import rounds
from workers import jobs
from workers.models import Queue
from workers.runner import Handler
from workers.tasks import every, serve

HANDLERS: dict[str, Handler] = {rounds.JOB: rounds.run}

serve(HANDLERS, [Queue.BATCH])
every(10, rounds.start_if_due)
every(600, jobs.prune)
