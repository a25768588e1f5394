from federation.hub import rounds
from workers.models import Queue
from workers.runner import Handler
from workers.tasks import every, prune, serve

HANDLERS: dict[str, Handler] = {rounds.JOB: rounds.run}

serve(HANDLERS, [Queue.BATCH])
every(10, rounds.start_if_due)
prune()
