"""A member's keys. The database holds each of them sealed."""

from federation.member.models import Draw, Membership
from ppsr.federation.codes import Keys
from ppsr.ledger import signing
from ppsr.ledger.signing import Identity
from ppsr.ledger.state import State
from ppsr_party.api import sealing

KEY_BYTES = 32
_SEED_LABEL = "member's signing key"
_KEYS_LABEL = "member's coding keys"


def sealed_seed(identity: Identity) -> bytes:
    return sealing.seal(identity.seed, _SEED_LABEL)


def identity_of(membership: Membership) -> Identity:
    return Identity(sealing.unseal(membership.sealed_seed, _SEED_LABEL))


def seal(keys: Keys) -> bytes:
    return sealing.seal(keys.secret + keys.shared, _KEYS_LABEL)


def unseal(sealed: bytes | memoryview) -> Keys:
    both = sealing.unseal(sealed, _KEYS_LABEL)
    return Keys(shared=both[KEY_BYTES:], secret=both[:KEY_BYTES])


def members_key(membership: Membership, state: State, version: int) -> bytes | None:
    """From this member's envelope in the ledger, if it has a sound one."""
    key = state.key_versions[version - 1] if version else None
    if key is None or membership.name not in key.envelopes:
        return None
    return identity_of(membership).open(key.envelopes[membership.name], key.commitment)


def with_own_secret(membership: Membership, shared: bytes) -> Keys:
    """The secret tells which users have been counted, so it is kept on joining again."""
    if sealed := Draw.objects.values_list("sealed_keys", flat=True).first():
        return Keys(shared, unseal(sealed).secret)
    return Keys(shared, signing.derive(identity_of(membership).seed, "own secret"))
