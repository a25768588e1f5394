from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from osn_provider import partners
from osn_provider.models import Partner


class Command(BaseCommand):
    help = "Stops a partner's exchanges at once. `add-partner` admits it again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            partner = partners.named(options["name"])
        except partners.NoSuchPartner as error:
            raise CommandError(str(error)) from None
        partners.revoke(Partner.objects.filter(pk=partner.pk))
        return f"Revoked {partner}."
