from osn_provider import retention
from osn_provider.exchange import intake, panels, protocol
from workers.models import Queue
from workers.runner import Handler
from workers.tasks import prune, serve

HANDLERS: dict[str, Handler] = {
    intake.WEIGH_JOB: protocol.weigh_panel,
    intake.RANK_JOB: protocol.rank_slots,
    panels.DISCARD_JOB: panels.discard_replaced,
}

serve(HANDLERS, [Queue.EXCHANGE])
prune(retention.prune)
