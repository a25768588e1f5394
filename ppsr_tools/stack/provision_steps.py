"""Runs inside one party, for `provisioning`: a JSON line names a step, and one answers it.

The steps import what they use, since each party has only its own apps installed.
"""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress

import django
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management import call_command

from ppsr_tools.stack.parties import ADMIN_USER

KEY_NAME = "local stack"
FEDERATION_NAME = "Local federation"


def prepare(admin_password: str, api_key: str | None) -> str:
    """Migrate, make sure of the admin, and return a valid API key: the kept one if it still is."""
    from django.contrib.auth.models import User

    from ppsr_party.api import keys

    call_command("migrate", interactive=False, skip_checks=True)
    if not User.objects.filter(username=ADMIN_USER).exists():
        User.objects.create_superuser(ADMIN_USER, password=admin_password)
    if api_key and keys.find(api_key):
        return api_key
    return keys.issue(name=KEY_NAME, scopes=["read", "write"])


def add_partner(name: str) -> str:
    from osn_provider import partners

    return partners.add(name=name)


def fingerprint() -> str:
    from ppsr_party.privacy import keyring
    from ppsr_party.privacy.models import Key

    return keyring.current(Key.Purpose.IDENTITY).fingerprint


def current_pairing() -> dict[str, str] | None:
    from recommender.exchange import pairing

    provider = pairing.current()
    return (
        {"url": provider.url, "credential": pairing.credential_of(provider)} if provider else None
    )


def pair(url: str, credential: str) -> None:
    from recommender.exchange import pairing

    pairing.pair(url=url, credential=credential, check=False)


def federation_id() -> str | None:
    from federation.hub.models import Federation

    federation = Federation.objects.first()
    return federation.state().federation if federation else None


def create(features: str, url: str, founder: str) -> str:
    from federation.hub import ledger

    return ledger.create(name=FEDERATION_NAME, features=features, url=url, founder=founder).text()


def admit(name: str) -> None:
    from federation.hub import ledger

    ledger.admit(name=name)


def find_hub(id: str | None, url: str) -> bool:
    """Whether this is a member of that federation, whose hub is then looked for at `url`."""
    from federation.member import membership, replication
    from federation.member.models import Membership
    from ppsr_party.calls import Refused

    own = Membership.objects.exclude(poll_at=None).first()
    if own is None or own.state().federation != id:
        return False
    membership.move(url=url)
    if not own.state().size:  # its join was cut short
        with suppress(Refused):
            own = replication.sync()
    return own.name in own.state().active


def invite(name: str) -> str:
    from federation.member import membership

    return membership.invite(name=name).text()


def join(invitation: str, features: str) -> None:
    from federation.member import membership

    membership.join(invitation=invitation, features=features)


_PAIRING = (prepare, add_partner, fingerprint, current_pairing, pair)
_FEDERATING = (federation_id, create, admit, find_hub, invite, join)
STEPS: dict[str, Callable[..., object]] = {step.__name__: step for step in _PAIRING + _FEDERATING}


def main() -> None:
    replies = sys.stdout
    with redirect_stdout(sys.stderr):
        try:
            django.setup()
            for line in sys.stdin:
                step, arguments = json.loads(line)
                print(json.dumps(STEPS[step](**arguments)), file=replies, flush=True)
        except ImproperlyConfigured as error:
            sys.exit(str(error))
        except ValidationError as error:
            sys.exit(" ".join(error.messages))


if __name__ == "__main__":
    main()
