from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.forms import model_to_dict

from osn_provider import partners
from osn_provider.connections import consent_pages, wording
from osn_provider.sign_in import servers

_OPTIONS = {"shop_name": "--shop-name", "return_addresses": "--return-to", "text": "--text"}


class Command(BaseCommand):
    help = "Sets the page on which members agree to connect to a partner, and prints it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="the partner's")
        parser.add_argument("--shop-name", help="what members know it by (default: its name)")
        parser.add_argument(
            "--return-to",
            dest="return_addresses",
            metavar="URL",
            nargs="+",
            action="extend",
            help="every address at the shop that members may be sent back to",
        )
        parser.add_argument(
            "--text", help="your own wording, with {shop} and {network}; '' for the standard one"
        )

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            partner = partners.named(options["name"])
        except partners.NoSuchPartner as error:
            raise CommandError(str(error)) from None
        page = consent_pages.of(partner)
        given = {name: options[name] for name in _OPTIONS if options[name] is not None}
        # The form's text box takes one address to a line.
        data = model_to_dict(page) | given
        data["return_addresses"] = "\n".join(data["return_addresses"])
        form = consent_pages.ConsentPageForm(data=data, instance=page)
        for name, errors in form.errors.items():
            raise CommandError(f"{_OPTIONS[name]}: {' '.join(map(str, errors))}")
        consent_pages.change(partner, **form.cleaned_data)

        server = servers.current()
        text = wording.present(page, server).text if server else "Next, run `set-sign-in`."
        addresses = ", ".join(page.return_addresses) or "no address yet. Add --return-to URL."
        return f"{text}\n\nMembers may return to {addresses}"
