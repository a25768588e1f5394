from typing import Any

from federation import wording
from federation.commands import FederationCommand
from federation.hub.models import Federation


class Command(FederationCommand):
    help = "Shows the federation, its members and their balances."

    def handle(self, *args: Any, **options: Any) -> str:
        federation = Federation.current()
        return wording.overview(federation.state(), federation.cosigned_size)
