"""The Paillier key. The database holds it sealed, and only workers open it."""

import hashlib
import secrets
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.db import transaction

from osn_provider.models import PaillierKey
from ppsr.exchange.paillier import PrivateKey, generate_key
from ppsr_records import revisions
from workers.lease import JobFailed

NONCE_BYTES = 12


def current() -> PaillierKey:
    """The newest key. The first worker to need one makes it."""
    newest = PaillierKey.objects.order_by("-pk").defer("sealed")
    if key := newest.first():
        return key
    with transaction.atomic():
        revisions.reserve("key")
        return newest.first() or _create()


def _create() -> PaillierKey:
    key = generate_key(settings.PPSR_KEY_BITS)
    nonce = secrets.token_bytes(NONCE_BYTES)
    fingerprint = key.public.fingerprint
    sealed = nonce + _cipher().encrypt(nonce, key.to_bytes(), fingerprint.encode())
    return PaillierKey.objects.create(
        fingerprint=fingerprint, modulus=key.public.to_bytes(), sealed=sealed
    )


# The opened key holds the tables that make encryption fast, so each process keeps it.
@lru_cache(maxsize=2)
def unseal(fingerprint: str) -> PrivateKey:
    sealed = bytes(PaillierKey.objects.get(fingerprint=fingerprint).sealed)
    try:
        opened = _cipher().decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], fingerprint.encode())
    except InvalidTag:
        raise JobFailed("PPSR_KEY_SECRET is not the secret that sealed the private key.") from None
    return PrivateKey.from_bytes(opened)


def _cipher() -> AESGCM:
    return AESGCM(hashlib.sha256(settings.PPSR_KEY_SECRET.encode()).digest())
