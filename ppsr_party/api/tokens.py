"""Tokens, with which a page acts as one user. None is stored: each is signed for its key."""

import re
import time
from dataclasses import dataclass
from datetime import timedelta

from django.core.signing import BadSignature, Signer

from ppsr_party.api import keys
from ppsr_party.api.models import ApiKey

PREFIX = "ppsrt_"
_TOKEN = re.compile(rf"{PREFIX}([0-9]{{1,18}})\.(.+)")


@dataclass(frozen=True)
class PageCaller:
    """A page in a browser, which has shown a token or else only a browser's key."""

    # The key that it has shown, or that its token was issued with.
    key: ApiKey
    user_id: str | None = None
    issued_at: float = 0.0

    @property
    def is_signed_in(self) -> bool:
        """Whether the shop's server has vouched for the user."""
        return not self.key.is_for_browsers

    def __str__(self) -> str:
        return str(self.key)


def issue(key: ApiKey, user_id: str, lifetime: timedelta) -> str:
    """It works for so long, unless its key is revoked."""
    now = time.time()
    signed = _signer(key).sign_object([user_id, now, now + lifetime.total_seconds()])
    return f"{PREFIX}{key.pk}.{signed}"


def read(token: str) -> PageCaller | None:
    """None if it is forged or has expired, or if its key is revoked."""
    parts = _TOKEN.fullmatch(token)
    key = keys.with_pk(int(parts[1])) if parts else None
    if parts is None or key is None:
        return None
    try:
        user_id, issued_at, expires_at = _signer(key).unsign_object(parts[2])
    except BadSignature:
        return None
    return PageCaller(key, user_id, issued_at) if time.time() < expires_at else None


def _signer(key: ApiKey) -> Signer:
    # After a restore, another key may come to have the same primary key.
    return Signer(salt=f"token of {key.digest}")
