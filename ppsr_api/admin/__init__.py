"""Who may get in: client apps and operators."""

from ppsr_api.admin import api_keys, operators  # noqa: F401
