from argparse import ArgumentParser
from typing import Any

from federation.commands import FEATURES_HELP, FederationCommand
from federation.hub import ledger


class Command(FederationCommand):
    help = "Creates this hub's federation, and prints the invitation for its first member."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="what the federation is called")
        parser.add_argument("--features", required=True, metavar="A,B", help=FEATURES_HELP)
        parser.add_argument("--url", required=True, help="where members reach this hub")
        parser.add_argument("--founder", required=True, metavar="NAME", help="the first member")

    def handle(self, *args: Any, **options: Any) -> str:
        values = {name: options[name] for name in ("name", "features", "url", "founder")}
        return ledger.create(**values).text()
