"""The provider's API for its own data."""

from typing import Any

from osn_provider import partners, tables
from ppsr_api.parameters import KindField, Parameters
from ppsr_api.problems import Problem
from ppsr_api.records import RecordsView, records_route
from ppsr_records.tables import Table


class PartnerParameters(Parameters):
    partner = KindField(required=False, help_text="Whose links. The default is the only partner.")


class LinksView(RecordsView):
    scoping = PartnerParameters

    def scoped(self, parameters: dict[str, Any]) -> Table:
        try:
            return tables.links_of(partners.named(parameters.pop("partner", None)))
        except partners.NoSuchPartner as error:
            raise Problem(400, "unknown_partner", str(error)) from None


urlpatterns = [
    records_route(table, LinksView if table is tables.LINKS else RecordsView)
    for table in tables.TABLES
]
