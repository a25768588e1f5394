"""Keys and the audit log, in either party's console."""

from ppsr_party.privacy.admin import keys, log  # noqa: F401
