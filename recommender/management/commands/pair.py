import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from recommender.exchange import pairing


class Command(BaseCommand):
    help = "Pairs with a provider. Reads the credential that it issued from standard input."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", help="the provider's address, such as https://social.example")

    def handle(self, *args: Any, **options: Any) -> str:
        credential = getpass.getpass("Credential: ") if sys.stdin.isatty() else sys.stdin.readline()
        try:
            return f"Paired with {pairing.pair(url=options['url'], credential=credential)}."
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
