"""Who may get in: client apps and operators."""

from ppsr_party.api.admin import api_keys, operators  # noqa: F401
