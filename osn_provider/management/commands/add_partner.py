from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from osn_provider import partners
from ppsr_party.records.kinds import parse_name


class Command(BaseCommand):
    help = "Admits a recommender, or renews its credential, and prints the credential."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", type=parse_name)

    def handle(self, *args: Any, **options: Any) -> str:
        return partners.add(name=options["name"])
