"""Deletes retired keys and old audit entries."""

from ppsr_party.privacy import audit_log, keyring
from workers.tasks import PRUNE_SECONDS, every

every(PRUNE_SECONDS, keyring.prune, audit_log.prune)
