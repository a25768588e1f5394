from typing import Any

from django.core.management.base import BaseCommand

from recommender.exchange import epochs


class Command(BaseCommand):
    help = "Starts a new epoch, and with it a new key for the stored rows."

    def handle(self, *args: Any, **options: Any) -> str:
        epochs.renew()
        return "An epoch under a new key is queued. The old one serves until that is complete."
