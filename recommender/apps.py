from typing import Any

from django.apps import AppConfig
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.signals import post_migrate


class RecommenderConfig(AppConfig):
    name = "recommender"

    def ready(self) -> None:
        post_migrate.connect(_count_votes, sender=self)


def _count_votes(**_: Any) -> None:
    """The first list after an upgrade then knows what is popular."""
    from recommender.popularity import counting

    executor = MigrationExecutor(connection)
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        counting.count()
