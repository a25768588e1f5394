from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from ppsr_party.backups import archive, restoring
from ppsr_party.home import home
from ppsr_tools.stack.control import party_stopped


class Command(BaseCommand):
    help = (
        "Puts a backup in the place of the party's database, all or nothing. If it was made under "
        f"another PPSR_KEY_SECRET, give that one in the variable {restoring.OLD_SECRET}."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.add_argument("--replace", action="store_true", help="delete the data that is there")

    def handle(self, *args: Any, file: Path, replace: bool, **options: Any) -> None:
        with archive.opening(file) as (backup, manifest):
            restoring.require_fitting(manifest)
            secret = restoring.secret_of(manifest)
            if not replace:
                restoring.require_empty()
            with party_stopped(home(), settings.PPSR_PARTY):
                restoring.require_alone()
                undone = restoring.restore(backup, manifest, secret)
                self.stdout.write(
                    f"Restored the {manifest.party} as of {manifest.made_at:%F %T} UTC.\n"
                    "Erasures and withdrawals made since then are undone, so repeat them."
                    + (f" The replaced data had a record of {undone:,}." if undone else "")
                )
