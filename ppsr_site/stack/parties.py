"""The parties that the stack runs."""

import os
from dataclasses import dataclass

# Each worker process holds a database connection and its own copy of the application.
EXCHANGE_CONCURRENCY = min(max(os.cpu_count() or 1, 2), 8)


@dataclass(frozen=True)
class Party:
    name: str  # of its folder, its database and its database role
    settings_module: str
    queues: dict[str, int]  # one worker for each, with this concurrency
    own_secrets: tuple[str, ...] = ("PPSR_SECRET_KEY", "PPSR_KEY_SECRET")


RECOMMENDER = Party(
    "recommender",
    "ppsr_site.settings.recommender",
    {"exchange": EXCHANGE_CONCURRENCY, "batch": 1},
)
PROVIDER = Party(
    "provider",
    "ppsr_site.settings.provider",
    {"exchange": EXCHANGE_CONCURRENCY},
)
PARTIES = {party.name: party for party in (RECOMMENDER, PROVIDER)}
