from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from ppsr_party.backups.backing_up import back_up
from ppsr_party.home import generated_env_file, home


class Command(BaseCommand):
    help = "Writes the party's whole database to a new file, as of one moment."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> str:
        back_up(file)
        generated = generated_env_file(home(), settings.PPSR_PARTY)
        where = f", which is in {generated}" if generated.is_file() else ""
        return (
            f"Wrote {file} ({file.stat().st_size:,} bytes).\n"
            f"Restoring it needs PPSR_KEY_SECRET{where}. Keep a copy of that in another place."
        )
