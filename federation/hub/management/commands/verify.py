from typing import Any

from federation.commands import FederationCommand
from federation.hub import verification


class Command(FederationCommand):
    help = "Checks every entry, signature and stored file, and names the first that is wrong."

    def handle(self, *args: Any, **options: Any) -> str:
        return str(verification.verify())
