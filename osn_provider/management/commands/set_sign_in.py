import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from osn_provider.sign_in import setup
from osn_provider.sign_in.models import SignInServer

SHARED_OPTIONS = ("url", "own_url", "client_id", "name", "end_connections")


class Command(BaseCommand):
    help = (
        "Sets where members sign in, after checking that server. "
        "With --client-id, it reads the client's secret from standard input."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        openid = actions.add_parser("openid", help="use an OpenID Connect server")
        openid.add_argument("url", help="its issuer, exactly as the server writes it")
        openid.add_argument("--client-id", required=True, help="of a confidential client")
        openid.add_argument("--claim", default="sub", help="the claim that is the account's id")
        openid.add_argument("--scopes", default="", help="further scopes, with spaces between")
        mastodon = actions.add_parser("mastodon", help="use a Mastodon server")
        mastodon.add_argument("url", help="its address, such as https://social.example")
        mastodon.add_argument("--client-id", default="", help="by default an app is registered")
        for each in (openid, mastodon):
            each.add_argument(
                "--own-url", required=True, help="this provider's address, as members reach it"
            )
            each.add_argument("--name", default="", help="what members call the network")
            each.add_argument(
                "--end-connections",
                action="store_true",
                help="end members' connections, if the server or the claim is another than before",
            )
        actions.add_parser("off", help="let nobody sign in; connections go on")
        actions.add_parser("on", help="let members sign in again")

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            if options["action"] in ("on", "off"):
                setup.turn(on=options["action"] == "on")
                return f"Sign-in is {options['action']}."
            server = _set_up(options)
        except setup.Unconfirmed as question:
            raise CommandError(f"{question} Nothing has changed. Add --end-connections.") from None
        except ValidationError as error:
            raise CommandError(_in_words(error)) from None
        return (
            f"Members sign in at {server.url}.\n"
            f"To check that, sign in yourself at {server.own_url}/connections/\n"
            f"The redirect address is {server.redirect_uri}"
        )


def _set_up(options: dict[str, Any]) -> SignInServer:
    values = {name: options[name] for name in SHARED_OPTIONS}
    if options["client_id"]:
        is_typed = sys.stdin.isatty()
        values["secret"] = getpass.getpass("Client secret: ") if is_typed else sys.stdin.readline()
    if options["action"] == "openid":
        return setup.use_openid(**values, claim=options["claim"], scopes=options["scopes"])
    return setup.use_mastodon(**values)


def _in_words(error: ValidationError) -> str:
    if not hasattr(error, "error_dict"):
        return " ".join(error.messages)
    return " ".join(
        f"{field.replace('_', '-')}: {' '.join(messages)}"
        for field, messages in error.message_dict.items()
    )
