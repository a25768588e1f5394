"""Runs inside one party, for `provisioning`: a JSON line names a step, and one answers it.

The steps import what they use, since each party has only its own apps installed.
"""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command

KEY_NAME = "local stack"


def prepare(admin_user: str, admin_password: str, api_key: str | None) -> str:
    """Migrate, make sure of the admin, and return a valid API key: the kept one if it still is."""
    from django.contrib.auth.models import User

    from ppsr_api import keys

    call_command("migrate", interactive=False, skip_checks=True)
    if not User.objects.filter(username=admin_user).exists():
        User.objects.create_superuser(admin_user, password=admin_password)
    if api_key and keys.find(api_key):
        return api_key
    return keys.issue(name=KEY_NAME, scopes=["read", "write"])


def add_partner(name: str) -> str:
    from osn_provider import partners

    return partners.add(name=name)


def current_pairing() -> dict[str, str] | None:
    from recommender.exchange import pairing

    provider = pairing.current()
    return (
        {"url": provider.url, "credential": pairing.credential_of(provider)} if provider else None
    )


def pair(url: str, credential: str) -> None:
    from recommender.exchange import pairing

    pairing.pair(url=url, credential=credential, check=False)


STEPS: dict[str, Callable[..., object]] = {
    "prepare": prepare,
    "add_partner": add_partner,
    "current_pairing": current_pairing,
    "pair": pair,
}


def main() -> None:
    replies = sys.stdout
    with redirect_stdout(sys.stderr):
        try:
            django.setup()
        except ImproperlyConfigured as error:
            sys.exit(str(error))
        for line in sys.stdin:
            step, arguments = json.loads(line)
            print(json.dumps(STEPS[step](**arguments)), file=replies, flush=True)


if __name__ == "__main__":
    main()
