from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import transaction

from osn_provider import partners
from ppsr.exchange.terms import Method
from ppsr_party.privacy import audit_log


class Command(BaseCommand):
    help = (
        "Sets the one method of exchange that a partner may use. Its operator must choose it too."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("method", choices=[method.value for method in Method])

    @transaction.atomic
    def handle(self, *args: Any, **options: Any) -> str:
        try:
            partner = partners.named(options["name"])
        except partners.NoSuchPartner as error:
            raise CommandError(str(error)) from None
        partner.method = options["method"]
        partner.save(update_fields=["method"])
        audit_log.record("limits changed", counterpart=partner.name, method=partner.method)
        return f"{partner} may now use only {partner.method}."
