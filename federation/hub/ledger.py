"""Appending to the hub's ledger."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from django.db import transaction

from federation.hub.models import Federation, File
from ppsr.ledger import history, signing
from ppsr.ledger.signing import Identity
from ppsr.ledger.statements import HUB, Claim, Entry, HubStatement, Invite, Record
from ppsr_party.api import sealing

SEED_LABEL = "hub's signing key"


class Ledger:
    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self.state = federation.state()

    @cached_property
    def _identity(self) -> Identity:
        return Identity(sealing.unseal(self.federation.sealed_seed, SEED_LABEL))

    def append(self, claim: Claim, signature: str) -> None:
        entry = Entry(self.state.size, int(time.time()), claim, signature)
        history.extend(self.state, entry)
        self.federation.add(self.state, Record(entry, {HUB: self._identity.sign(self.state.head)}))

    def say(self, statement: HubStatement | Invite) -> None:
        """Appends the hub's own statement, and whatever rulings follow from it."""
        claim = Claim(self.state.federation, HUB, self.state.size, statement)
        self.append(claim, self._identity.sign(claim))
        if self.state.owed:
            self.say(self.state.owed[0])


@contextmanager
def writing() -> Iterator[Ledger]:
    """One writer at a time. Its entries and files are stored together, or not at all."""
    with transaction.atomic():
        ledger = Ledger(Federation.current(locked=True))
        yield ledger
        ledger.federation.keep(ledger.state)
        ledger.federation.save()


def store(content: bytes, *, is_evidence: bool) -> str:
    digest = signing.digest(content)
    file = File(digest=digest, content=content, is_evidence=is_evidence)
    File.objects.bulk_create([file], ignore_conflicts=True)
    if is_evidence:
        File.objects.filter(digest=digest).update(is_evidence=True)
    return digest


def stored(digest: str) -> bytes | None:
    content = File.objects.filter(digest=digest).values_list("content", flat=True).first()
    return None if content is None else bytes(content)
