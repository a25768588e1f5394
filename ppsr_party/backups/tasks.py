"""Keeps the carry-over file current."""

from ppsr_party.backups import folder
from workers.tasks import every

every(folder.CHECK_SECONDS, folder.keep_current)
