from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from ppsr_party.backups.backing_up import back_up
from ppsr_party.home import generated_env_file, home
from ppsr_party.records.progress import progress_bars


class Command(BaseCommand):
    help = "Writes the party's whole database to a new, encrypted file, as of one moment."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.add_argument(
            "--carry-over",
            action="store_true",
            help="write only the erasures, withdrawals, revocations and spent budgets, "
            "as the workers do by themselves",
        )

    def handle(self, *args: Any, file: Path, carry_over: bool, **options: Any) -> str:
        with progress_bars() as bars:
            track = partial(bars.track, description="Backing up")
            back_up(file, is_carry_over=carry_over, track=track)
        generated = generated_env_file(home(), settings.PPSR_PARTY)
        where = f", which is in {generated}" if generated.is_file() else ""
        return (
            f"Wrote and checked {file} ({file.stat().st_size:,} bytes).\n"
            f"Restoring it needs PPSR_KEY_SECRET{where}. Keep a copy of that in another place."
        )
