from federation.commands import ExportCommand
from federation.hub.models import Federation


class Command(ExportCommand):
    replica = Federation
