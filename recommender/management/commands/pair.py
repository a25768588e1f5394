import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from recommender.exchange import pairing

OPTIONS = {
    pairing.Lists.KEEP: ("--same-partner", "keep the social lists under a new identity"),
    pairing.Lists.DELETE: ("--delete-lists", "delete the social lists of the former partner"),
}


class Command(BaseCommand):
    help = "Pairs with a provider. Reads the credential that it issued from standard input."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", help="the provider's address, such as https://social.example")
        choice = parser.add_mutually_exclusive_group()
        for lists, (option, words) in OPTIONS.items():
            choice.add_argument(option, dest="lists", action="store_const", const=lists, help=words)

    def handle(self, *args: Any, **options: Any) -> str:
        credential = getpass.getpass("Credential: ") if sys.stdin.isatty() else sys.stdin.readline()
        try:
            provider = pairing.pair(
                url=options["url"], credential=credential, lists=options["lists"] or ""
            )
        except pairing.Undecided as question:
            offered = " or ".join(OPTIONS[choice][0] for choice in question.choices)
            raise CommandError(f"{question} Nothing has changed. Add {offered}.") from None
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        return f"Paired with {provider}."
