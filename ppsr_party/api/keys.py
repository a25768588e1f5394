"""The keys that client apps use."""

from collections.abc import Sequence

from django.db.models import QuerySet
from django.db.models.functions import Now

from ppsr_party.api import credentials
from ppsr_party.api.models import ApiKey


def issue(*, name: str, scopes: Sequence[str], requests_per_minute: int | None = None) -> str:
    key = ApiKey(name=name, scopes=list(scopes))
    if requests_per_minute is not None:
        key.requests_per_minute = requests_per_minute
    key.full_clean(exclude=["digest", "prefix"])
    return credentials.renew(key)


def find(secret: str) -> ApiKey | None:
    return credentials.find(ApiKey, secret)


def revoke(keys: QuerySet[ApiKey]) -> int:
    return keys.filter(revoked_at=None).update(revoked_at=Now())
