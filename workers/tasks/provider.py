from osn_provider import retention
from osn_provider.exchange import intake, panels, protocol
from ppsr_privacy import audit_log, keyring
from workers import jobs
from workers.models import Queue
from workers.runner import Handler
from workers.tasks import every, serve

HANDLERS: dict[str, Handler] = {
    intake.WEIGH_JOB: protocol.weigh_panel,
    intake.RANK_JOB: protocol.rank_slots,
    panels.DISCARD_JOB: panels.discard_replaced,
}

serve(HANDLERS, [Queue.EXCHANGE])
for prune in (retention.prune, jobs.prune, keyring.prune, audit_log.prune):
    every(600, prune)
