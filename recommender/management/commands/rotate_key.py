from typing import Any

from django.core.management.base import BaseCommand

from recommender.exchange import freezing


class Command(BaseCommand):
    help = "Makes a new key for stored rows, and starts an epoch under it."

    def handle(self, *args: Any, **options: Any) -> str:
        key = freezing.rotate_key()
        return f"The key is now {key}. The old epoch serves until the new is complete."
