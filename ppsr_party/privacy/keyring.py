"""A party's private keys. The database holds them sealed, and only this module opens them."""

import hashlib
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, ProtectedError, Q
from django.db.models.functions import Now

from ppsr.exchange.commitments import generate_bases
from ppsr.exchange.paillier import PrivateKey, generate_key
from ppsr_party.api import sealing
from ppsr_party.privacy import audit_log
from ppsr_party.privacy.models import Key
from ppsr_party.records import queries

# A job may have picked a key, and not yet have saved the row that refers to it.
GRACE = timedelta(hours=1)


def current(purpose: Key.Purpose) -> Key:
    """The first process to need a key makes it."""
    newest = Key.objects.filter(purpose=purpose).order_by("-pk").defer("sealed")
    if key := newest.first():
        return key
    with transaction.atomic():
        queries.lock(f"{purpose} key")
        return newest.first() or rotate(purpose)


@transaction.atomic
def rotate(purpose: Key.Purpose) -> Key:
    """Makes a new key. The old one stays for as long as anything needs it."""
    if purpose == Key.Purpose.IDENTITY:
        identity = Ed25519PrivateKey.generate()
        public, private = identity.public_key().public_bytes_raw(), identity.private_bytes_raw()
    elif purpose == Key.Purpose.BASES:
        public, private = generate_bases(settings.PPSR_KEY_BITS), b""
    else:
        paillier = generate_key(settings.PPSR_KEY_BITS)
        public, private = paillier.public.to_bytes(), paillier.to_bytes()
    fingerprint = hashlib.sha256(public).hexdigest()
    audit_log.record("key made", purpose=purpose, fingerprint=fingerprint)
    sealed = sealing.seal(private, fingerprint)
    return Key.objects.create(
        purpose=purpose, fingerprint=fingerprint, public=public, sealed=sealed
    )


# An opened key holds the tables that make encryption fast, so each process keeps it.
@lru_cache(maxsize=2)
def open_paillier(fingerprint: str) -> PrivateKey:
    return PrivateKey.from_bytes(_unsealed(fingerprint))


def open_identity() -> Ed25519PrivateKey:
    fingerprint = current(Key.Purpose.IDENTITY).fingerprint
    return Ed25519PrivateKey.from_private_bytes(_unsealed(fingerprint))


def prune() -> None:
    """Destroys the replaced keys that no exchange or epoch still uses."""
    newer = Key.objects.filter(
        purpose=OuterRef("purpose"), pk__gt=OuterRef("pk"), created_at__lt=Now() - GRACE
    )
    # Each of these is made for one epoch, so it needs no successor.
    single_use = Q(purpose=Key.Purpose.ROWS, created_at__lt=Now() - GRACE)
    for key in Key.objects.filter(Exists(newer) | single_use).defer("sealed"):
        with suppress(ProtectedError), transaction.atomic():
            audit_log.record("key destroyed", purpose=key.purpose, fingerprint=key.fingerprint)
            key.delete()


def _unsealed(fingerprint: str) -> bytes:
    return sealing.unseal(Key.objects.get(fingerprint=fingerprint).sealed, fingerprint)
