"""Bearer secrets. They are 256 random bits, so a fast hash is enough to store them."""

import hashlib
import secrets
from typing import TypeVar

from ppsr_party.api.models import Credential

Holder = TypeVar("Holder", bound=Credential)


def renew(holder: Credential) -> str:
    """Saves the holder with a new secret, and returns it. It cannot be read again."""
    secret = f"ppsr_{secrets.token_urlsafe(32)}"
    holder.digest, holder.prefix, holder.revoked_at = _digest(secret), secret[:10], None
    holder.save()
    return secret


def find(model: type[Holder], secret: str) -> Holder | None:
    return model._default_manager.filter(digest=_digest(secret), revoked_at=None).first()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
