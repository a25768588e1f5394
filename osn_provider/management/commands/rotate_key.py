from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key


class Command(BaseCommand):
    help = "Makes a new Paillier key and new bases. What is running finishes under the old ones."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--identity",
            action="store_true",
            help="also replace the key that partners have pinned; each must then pair again",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(f"The Paillier key is now {keyring.rotate(Key.Purpose.WEIGHTS)}.")
        self.stdout.write(f"The bases are now {keyring.rotate(Key.Purpose.BASES)}.")
        if options["identity"]:
            self.stdout.write(
                f"The identity is now {keyring.rotate(Key.Purpose.IDENTITY)}. "
                "Run `add-partner` again for each partner."
            )
