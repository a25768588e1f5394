"""Ed25519 over RFC 8785 JSON, and the envelopes that carry the members' key past the hub."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, field
from typing import Any

import msgspec
import rfc8785
from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from ppsr.ledger.statements import Violation

_ENVELOPES = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


def canonical(value: Any) -> bytes:
    """The one RFC 8785 encoding of a value, which is what is hashed and signed."""
    try:
        return rfc8785.dumps(msgspec.to_builtins(value))
    except rfc8785.CanonicalizationError as error:
        raise Violation(f"It has no canonical form: {error}") from None


def digest(data: bytes) -> str:
    """SHA-256, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def derive(secret: bytes, purpose: str) -> bytes:
    """A key for one purpose, from a secret."""
    return hmac.digest(secret, f"ppsr {purpose}".encode(), "sha256")


@dataclass(frozen=True)
class Identity:
    """A party's private keys, all derived from one seed. Public keys and signatures are hex."""

    seed: bytes = field(default_factory=secrets.token_bytes, repr=False)

    @property
    def _signer(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(derive(self.seed, "signing"))

    @property
    def _opener(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(derive(self.seed, "envelopes"))

    @property
    def signing_key(self) -> str:
        return self._signer.public_key().public_bytes_raw().hex()

    @property
    def envelope_key(self) -> str:
        return self._opener.public_key().public_bytes_raw().hex()

    def sign(self, message: msgspec.Struct) -> str:
        """Each kind of message carries its own tag, so one cannot pass for another."""
        return self._signer.sign(canonical(message)).hex()

    def open(self, envelope: str, commitment: str) -> bytes | None:
        """The members' key, or None if the envelope does not hold the one committed to."""
        try:
            key = _ENVELOPES.decrypt(bytes.fromhex(envelope), self._opener, commitment.encode())
        except (InvalidTag, ValueError):
            return None
        return key if commitment_to(key) == commitment else None


def is_signed(message: msgspec.Struct, signature: str, signing_key: str) -> bool:
    """Whether the signature is that key's, on this very message."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signing_key))
        key.verify(bytes.fromhex(signature), canonical(message))
    except (InvalidSignature, ValueError):
        return False
    return True


def commitment_to(members_key: bytes) -> str:
    """Lets members tell that they were all given one key."""
    return digest(b"ppsr members' key" + members_key)


def enclose(members_key: bytes, envelope_key: str) -> str:
    """An RFC 9180 envelope that only the holder of `envelope_key` can open."""
    recipient = X25519PublicKey.from_public_bytes(bytes.fromhex(envelope_key))
    return _ENVELOPES.encrypt(members_key, recipient, commitment_to(members_key).encode()).hex()


def can_receive(envelope_key: str) -> bool:
    """False for the few points to which nothing can be encrypted."""
    try:
        enclose(b"", envelope_key)
    except ValueError:
        return False
    return True
