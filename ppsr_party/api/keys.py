"""Issuing and revoking bearer secrets: client apps' keys and partners' credentials."""

import secrets
from collections.abc import Sequence

from django.db.models import QuerySet
from django.db.models.functions import Now

from ppsr_party.api.models import ApiKey, Credential
from ppsr_party.api.requests import digest, holder_of


def renew(holder: Credential) -> str:
    """Saves the holder with a new secret, and returns it. It cannot be read again."""
    secret = f"ppsr_{secrets.token_urlsafe(32)}"
    holder.digest, holder.prefix, holder.revoked_at = digest(secret), secret[:10], None
    holder.save()
    return secret


def issue(*, name: str, scopes: Sequence[str], requests_per_minute: int | None = None) -> str:
    key = ApiKey(name=name, scopes=list(scopes))
    if requests_per_minute is not None:
        key.requests_per_minute = requests_per_minute
    key.full_clean(exclude=["digest", "prefix"])
    return renew(key)


def find(secret: str) -> ApiKey | None:
    return holder_of(ApiKey, secret)


def revoke(keys: QuerySet[ApiKey]) -> int:
    return keys.filter(revoked_at=None).update(revoked_at=Now())
