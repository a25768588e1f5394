import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from federation import wording
from federation.commands import FEATURES_HELP, FederationCommand
from federation.member import keys, membership, previews, results
from federation.member.models import Membership


class Command(FederationCommand):
    help = "Joins, inspects or leaves a federation."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)

        def action(name: str, text: str) -> ArgumentParser:
            return actions.add_parser(name, help=text, description=text)

        join = action("join", "join with the invitation on standard input")
        join.add_argument("--features", required=True, metavar="A,B", help="the columns to share")
        preview = action("preview", "show what would be uploaded, and send nothing")
        preview.add_argument("--features", default="", metavar="A,B", help=FEATURES_HELP)
        action("status", "show the members, their balances and what is served")
        action("key", "print this member's public key")
        action("invite", "print an invitation for a newcomer").add_argument("name")
        dispute = action("dispute", "ask for an accepted upload to be rolled back")
        dispute.add_argument("upload", help="its member's name, or the start of its digest")
        dispute.add_argument(
            "--reason", required=True, help="goes into the ledger, for all to read"
        )
        expel = action("expel", "vote to end another's membership")
        expel.add_argument("member")
        expel.add_argument("--reason", required=True, help="goes into the ledger, for all to read")
        action("move", "use a new address for the same hub").add_argument("url")
        action("leave", "leave, and stop serving the federation's result").add_argument(
            "--without-hub", action="store_true", help="do not tell the hub, which may be gone"
        )

    def handle(self, *args: Any, action: str, **options: Any) -> str:
        return str(getattr(self, action)(**options))

    def join(self, features: str, **_: Any) -> str:
        text = getpass.getpass("Invitation: ") if sys.stdin.isatty() else sys.stdin.read()
        state = membership.join(invitation=text, features=features)
        return f"Joined “{state.genesis.name}”. Its members are {', '.join(state.active)}."

    def preview(self, features: str, **_: Any) -> str:
        return "{}\n{}".format(*previews.make(previews.terms_for(features)))

    def status(self, **_: Any) -> str:
        own = Membership.current()
        role = "is" if own.poll_at else "was"
        served = f"round {number}" if (number := results.served_round()) else "no result"
        summary = f"This {role} member {own.name} at {own.url}, and serves {served}."
        summary = " ".join(filter(None, [summary, own.last_error, previews.note_on_facts()]))
        return f"{summary}\n\n{wording.overview(own.state(), own.cosigned_size)}"

    def key(self, **_: Any) -> str:
        return keys.identity_of(Membership.current()).signing_key

    def invite(self, name: str, **_: Any) -> str:
        return membership.invite(name=name).text()

    def dispute(self, upload: str, reason: str, **_: Any) -> str:
        membership.dispute(upload=upload, reason=reason)
        return "Disputed. It is rolled back once more than a third of the members, and two, ask."

    def expel(self, member: str, reason: str, **_: Any) -> str:
        if membership.expel(member=member, reason=reason):
            return f"{member} is expelled."
        return "Voted. It takes more than two thirds of the others, and two, within 30 days."

    def move(self, url: str, **_: Any) -> str:
        membership.move(url=url)
        return "The next call goes to the new address."

    def leave(self, without_hub: bool, **_: Any) -> str:
        membership.leave(without_hub=without_hub)
        return "Left the federation."
