from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from ppsr_party.api import keys
from ppsr_party.api.models import Scope


class Command(BaseCommand):
    help = "Creates an API key and prints it. It cannot be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="who or what will use the key")
        parser.add_argument("--scopes", nargs="+", choices=Scope.values, required=True)
        parser.add_argument(
            "--origins",
            nargs="+",
            default=[],
            metavar="URL",
            help="with the scope browser: the sites whose pages may use it",
        )
        parser.add_argument("--requests-per-minute", type=int, metavar="N")

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            return keys.issue(
                name=options["name"],
                scopes=options["scopes"],
                origins=options["origins"],
                requests_per_minute=options["requests_per_minute"],
            )
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
