"""Deletes the console's uploads and exports after a day."""

from ppsr_party.records import transfers
from workers.tasks import PRUNE_SECONDS, every

every(PRUNE_SECONDS, transfers.prune)
