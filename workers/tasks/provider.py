from osn_provider.exchange import intake, protocol
from workers import jobs
from workers.models import Queue
from workers.runner import Handler
from workers.tasks import every, serve

HANDLERS: dict[str, Handler] = {
    intake.WEIGH_JOB: protocol.weigh_panel,
    intake.RANK_JOB: protocol.rank_slots,
}

serve(HANDLERS, [Queue.EXCHANGE])
every(600, intake.prune)
every(600, jobs.prune)
