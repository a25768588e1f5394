from typing import Any

from django.core.management.base import BaseCommand

from ppsr_party.records.progress import follow
from recommender.exchange import epochs


class Command(BaseCommand):
    help = "Freezes the panel as it is now, without waiting for the epoch to be due."

    def handle(self, *args: Any, **options: Any) -> str:
        follow(epochs.renew())
        return "Done. The admin shows the upload, and the old epoch serves until that is complete."
