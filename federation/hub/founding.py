"""Creating the federation, and admitting members to it."""

import msgspec
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from federation.copies import checked_name
from federation.hub import ledger
from federation.hub.models import Entry, Federation, Seat
from federation.messages import Invitation
from ppsr.federation.terms import FederationError, Terms
from ppsr.ledger import history
from ppsr.ledger.errors import Violation
from ppsr.ledger.signing import Identity
from ppsr.ledger.statements import Genesis, Invite, decode
from ppsr_party.api import sealing
from ppsr_party.api.addresses import secure_url


@transaction.atomic
def create(*, name: str, features: str, url: str, founder: str) -> Invitation:
    """Until the founder has joined, this may be done again, and starts over."""
    earlier = Federation.objects.select_for_update().first()
    if earlier and earlier.state().members:
        raise ValidationError(f"This hub already runs “{earlier}”.")
    Entry.objects.all().delete()
    Seat.objects.all().delete()
    hub, guest = Identity(), Identity()
    try:
        drafted = Genesis(1, name, hub.signing_key, str(Terms.parse(features)))
        # Decoding is what checks a statement's fields.
        genesis = decode(Genesis, msgspec.json.encode(drafted))
    except (FederationError, Violation) as error:
        raise ValidationError(str(error)) from None
    federation = Federation(
        pk=1, sealed_seed=sealing.seal(hub.seed, ledger.SEED_LABEL), last_started_at=timezone.now()
    )
    federation.keep(history.begin(genesis))
    federation.save()
    admit(name=founder)
    with ledger.writing() as writer:
        writer.say(genesis)
        writer.say(Invite(founder, guest.signing_key))
    return Invitation(
        version=1, url=secure_url(url), genesis=genesis, member=founder, seed=guest.seed
    )


def admit(*, name: str) -> None:
    """Lets a member invite that name. It takes both, so neither alone can pack the vote."""
    Federation.current()
    Seat.objects.get_or_create(name=checked_name(name))
