"""Secrets at rest: encrypted under PPSR_KEY_SECRET, which the database never holds."""

import hashlib
import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

NONCE_BYTES = 12
# A column that holds sealed values has a name that starts so, which is how a restore finds it.
COLUMN_PREFIX = "sealed"


def seal(secret: bytes, label: str) -> bytes:
    """The label says what the secret is for, so that one cannot be put in another's place."""
    nonce = secrets.token_bytes(NONCE_BYTES)
    ciphertext = _cipher(settings.PPSR_KEY_SECRET).encrypt(nonce, secret, label.encode())
    return label.encode() + b"\0" + nonce + ciphertext


def unseal(sealed: bytes | memoryview, label: str) -> bytes:
    return _open(bytes(sealed), label, settings.PPSR_KEY_SECRET)


def reseal(sealed: bytes, old_key_secret: str) -> bytes:
    """Moves a value from another PPSR_KEY_SECRET to the one in use."""
    label = sealed.partition(b"\0")[0].decode(errors="replace")
    return seal(_open(sealed, label, old_key_secret), label)


def _open(sealed: bytes, label: str, key_secret: str) -> bytes:
    body = sealed.partition(b"\0")[2]
    try:
        return _cipher(key_secret).decrypt(body[:NONCE_BYTES], body[NONCE_BYTES:], label.encode())
    except (InvalidTag, ValueError):
        raise ImproperlyConfigured(
            "PPSR_KEY_SECRET is not the secret that sealed this database's keys."
        ) from None


def _cipher(key_secret: str) -> AESGCM:
    return AESGCM(hashlib.sha256(key_secret.encode()).digest())
