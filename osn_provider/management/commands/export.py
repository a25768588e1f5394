from osn_provider.management.partner_option import PartnerOption
from ppsr_records.commands import ExportCommand


class Command(PartnerOption, ExportCommand):
    pass
