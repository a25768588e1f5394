"""Secrets at rest: encrypted under PPSR_KEY_SECRET, which the database never holds."""

import hashlib
import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

NONCE_BYTES = 12


def seal(secret: bytes, label: str) -> bytes:
    """The label says what the secret is for, so that one cannot be put in another's place."""
    nonce = secrets.token_bytes(NONCE_BYTES)
    return nonce + _cipher().encrypt(nonce, secret, label.encode())


def unseal(sealed: bytes | memoryview, label: str) -> bytes:
    nonce, ciphertext = bytes(sealed[:NONCE_BYTES]), bytes(sealed[NONCE_BYTES:])
    try:
        return _cipher().decrypt(nonce, ciphertext, label.encode())
    except InvalidTag:
        raise ImproperlyConfigured(
            "PPSR_KEY_SECRET is not the secret that sealed this database's keys."
        ) from None


def _cipher() -> AESGCM:
    return AESGCM(hashlib.sha256(settings.PPSR_KEY_SECRET.encode()).digest())
