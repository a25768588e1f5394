from typing import Any

from django.db import transaction

from ppsr_party.records.commands import LoadCommand
from recommender.serving import upkeep
from recommender.tables import TABLES


class Command(LoadCommand):
    tables = TABLES
    reports = ("clusters.csv",)
    tables_without_people = ("items",)

    def handle(self, *args: Any, **options: Any) -> None:
        super().handle(*args, **options)
        # The console's job runs this inside a transaction of its own.
        transaction.on_commit(upkeep.wait_for_web_processes)
