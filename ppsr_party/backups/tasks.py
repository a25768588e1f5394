"""Keeps the carry-over file current."""

from ppsr_party.backups import folder
from workers.jobs import WAKE_EXPIRY_SECONDS
from workers.tasks import every

# During a backlog of jobs, every call queues behind their wake-ups, so it has to outlast those.
every(folder.CHECK_SECONDS, folder.keep_current, waits=2 * WAKE_EXPIRY_SECONDS)
