import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from rich.console import Console

from ppsr.exchange.terms import LEAST_MU, LIST_LENGTH, MOST_MU, Method
from ppsr.federation.terms import FederationError
from ppsr.feedback import opinions
from ppsr_tools.study.audit.exchange import audit_exchange
from ppsr_tools.study.audit.report import (
    AuditError,
    Section,
    Verdict,
    as_document,
    print_report,
    with_verdict,
)
from ppsr_tools.study.audit.simulation import Effort, Parties, Settings
from ppsr_tools.study.federation import members
from ppsr_tools.study.federation.audit import audit_federation
from ppsr_tools.study.folders import read_network, read_service

NOT_AUDITED = 2


class Command(BaseCommand):
    help = (
        "Reports what each party could learn of the other's data, under the paper's protocol and "
        "under this one with your settings. Exits with 1 if a protection fails."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folder",
            metavar="DIR",
            type=Path,
            help="holds recommender/ and provider/, or a folder for each member of a federation",
        )
        parser.add_argument(
            "--list-length",
            type=int,
            default=LIST_LENGTH,
            metavar="N",
            help="the provider's limit on a direct list (default: %(default)s)",
        )
        parser.add_argument(
            "--mu", type=float, default=1.0, help="the provider's μ (default: %(default)s)"
        )
        parser.add_argument(
            "--method",
            type=Method,
            choices=Method,
            default=settings.PPSR_EXCHANGE_METHOD,
            help="(default: %(default)s)",
        )
        parser.add_argument("--features", metavar="A,B", help=members.FEATURES_HELP)
        parser.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")
        parser.add_argument("--json", action="store_true", help="print JSON instead of tables")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["list_length"] < 1:
            raise CommandError("--list-length must be at least 1.", returncode=NOT_AUDITED)
        if not LEAST_MU <= options["mu"] <= MOST_MU:
            raise CommandError(
                f"--mu must be from {LEAST_MU} to {MOST_MU}.", returncode=NOT_AUDITED
            )
        console = Console(file=options.get("stdout"))
        try:
            with Console(stderr=True).status("Playing each party. This can take some minutes."):
                sections = self.audit(options)
        except (AuditError, CommandError, FederationError) as error:
            raise CommandError(error, returncode=NOT_AUDITED) from None
        if options["json"]:
            self.stdout.write(json.dumps(as_document(sections), indent=2, allow_nan=False))
        else:
            print_report(sections, console)
        if failed := with_verdict(sections, Verdict.FAIL):
            raise CommandError(f"The audit failed: {', '.join(f.name for f in failed)}.")

    def audit(self, options: dict[str, Any]) -> list[Section]:
        folder, seed = options["folder"], options["seed"]
        if options["features"] or members.member_folders(folder):
            return audit_federation(folder, options["features"], seed)
        if not all((folder / party).is_dir() for party in ("recommender", "provider")):
            raise AuditError(f"{folder} must hold the folders `recommender` and `provider`.")
        service, network = read_service(folder / "recommender"), read_network(folder / "provider")
        likes = opinions(service.events, settings.PPSR_FEEDBACK)
        parties = Parties(likes, service.social_ids, network.graph, network.links)
        limits = {name: options[name] for name in ("list_length", "method", "mu")}
        terms = Settings(settings.PPSR_EPOCH, settings.PPSR_BLINDING, **limits)
        return audit_exchange(parties, terms, Effort(), seed)
