from collections.abc import Mapping
from typing import Any

from osn_provider.management.partner_option import PartnerOption
from osn_provider.models import Partner
from ppsr_party.records.commands import ExportCommand
from ppsr_party.records.tables import Table


class Command(PartnerOption, ExportCommand):
    def scoped(self, table: Table, options: Mapping[str, Any]) -> Table:
        # With no partner there are no links, and nobody to name.
        needs_partner = options["partner"] or Partner.objects.exists()
        return super().scoped(table, options) if needs_partner else table
