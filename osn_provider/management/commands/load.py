from osn_provider.management.partner_option import PartnerOption
from ppsr_party.records.commands import LoadCommand


class Command(PartnerOption, LoadCommand):
    pass
