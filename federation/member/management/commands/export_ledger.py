from federation.commands import ExportCommand
from federation.member.models import Membership


class Command(ExportCommand):
    replica = Membership
