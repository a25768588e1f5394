"""The provider's lasting Ed25519 key, which vouches for each of its Paillier keys.

The recommender pins this key's fingerprint when it pairs, so a Paillier key can be rotated without
pairing again, and nobody else's is accepted.
"""

import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ppsr.exchange.messages import CertifiedKey
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.terms import ExchangeError

_CONTEXT = b"PPSR Paillier key, version 1\0"


def certify(identity: Ed25519PrivateKey, modulus: bytes) -> CertifiedKey:
    """The public key `modulus`, signed by the provider's identity."""
    signer = identity.public_key().public_bytes_raw()
    return CertifiedKey(modulus, signer, identity.sign(_CONTEXT + modulus))


def require_pinned(signer: bytes, fingerprint: str) -> None:
    """Raises unless the SHA-256 of the identity key `signer` is the pinned fingerprint."""
    if hashlib.sha256(signer).hexdigest() != fingerprint:
        raise ExchangeError("The provider's key does not have the fingerprint pinned at pairing.")


def verified(key: CertifiedKey, fingerprint: str) -> PublicKey:
    """The Paillier key in `key`, if the pinned identity signed it."""
    require_pinned(key.signer, fingerprint)
    try:
        Ed25519PublicKey.from_public_bytes(key.signer).verify(key.signature, _CONTEXT + key.modulus)
    except InvalidSignature:
        raise ExchangeError("The provider's Paillier key has a wrong signature.") from None
    return PublicKey.from_bytes(key.modulus)
