from argparse import ArgumentParser
from typing import Any

from federation.commands import FederationCommand
from federation.hub import ledger


class Command(FederationCommand):
    help = "Allows a member to invite a newcomer under this name."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, name: str, **options: Any) -> str:
        ledger.admit(name=name)
        return f"A member can now run `ppsr federation invite {name}`."
