from typing import Any

from django.core.management.base import BaseCommand

from recommender.exchange import epochs


class Command(BaseCommand):
    help = "Makes a new key for stored rows, and starts an epoch under it."

    def handle(self, *args: Any, **options: Any) -> str:
        return (
            f"The key is now {epochs.rotate_key()}. The old epoch serves until the new is complete."
        )
