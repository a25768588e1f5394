"""The provider's lasting Ed25519 key, which vouches for its Paillier keys and its bases.

The recommender pins this key's fingerprint when it pairs, so a Paillier key can be rotated without
pairing again, and nobody else's is accepted.
"""

import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ppsr.exchange.commitments import Bases, verify_bases
from ppsr.exchange.messages import CertifiedBases, CertifiedKey
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.terms import ExchangeError

_CONTEXT = b"PPSR Paillier key, version 1\0"
_BASES_CONTEXT = b"PPSR commitment bases, version 2\0"


def certify(identity: Ed25519PrivateKey, modulus: bytes) -> CertifiedKey:
    """The public key `modulus`, signed by the provider's identity."""
    signer = identity.public_key().public_bytes_raw()
    return CertifiedKey(modulus, signer, identity.sign(_CONTEXT + modulus))


def certify_bases(identity: Ed25519PrivateKey, published: bytes) -> CertifiedBases:
    """The bases and their proof, signed by the provider's identity."""
    signer = identity.public_key().public_bytes_raw()
    return CertifiedBases(published, signer, identity.sign(_BASES_CONTEXT + published))


def require_pinned(signer: bytes, fingerprint: str) -> None:
    """Raises unless the SHA-256 of the identity key `signer` is the pinned fingerprint."""
    if hashlib.sha256(signer).hexdigest() != fingerprint:
        raise ExchangeError("The provider's key does not have the fingerprint pinned at pairing.")


def verified(key: CertifiedKey, fingerprint: str) -> PublicKey:
    """The Paillier key in `key`, if the pinned identity signed it."""
    _require_signed(key, _CONTEXT + key.modulus, fingerprint)
    return PublicKey.from_bytes(key.modulus)


def verified_bases(bases: CertifiedBases, fingerprint: str) -> Bases:
    """The bases, if the pinned identity signed them and their proof holds."""
    _require_signed(bases, _BASES_CONTEXT + bases.published, fingerprint)
    return verify_bases(bases.published)


def _require_signed(key: CertifiedKey | CertifiedBases, text: bytes, fingerprint: str) -> None:
    require_pinned(key.signer, fingerprint)
    try:
        Ed25519PublicKey.from_public_bytes(key.signer).verify(key.signature, text)
    except InvalidSignature:
        raise ExchangeError("The provider's key has a wrong signature.") from None
