from typing import Any

from django.apps import AppConfig
from django.core import checks


class BackupsConfig(AppConfig):
    name = "ppsr_party.backups"
    label = "ppsr_backups"
    verbose_name = "Backups"

    def ready(self) -> None:
        checks.register(check_database, checks.Tags.database)


def check_database(app_configs: Any, databases: Any = None, **_: Any) -> list[checks.CheckMessage]:
    """`migrate` runs this, so nothing starts on another party's data or with a wrong secret."""
    from ppsr_party.backups import database

    if databases:
        database.require_own()
        database.require_secret()
    return []
