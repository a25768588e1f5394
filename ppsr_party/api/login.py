"""The admin's login form, which slows down the guessing of passwords.

Guesses at a name are limited from each address, and more slowly from all addresses together. The
second limit leaves out the addresses that the name has logged in from, or a stranger could keep an
operator out by guessing on. Nothing here asks whether a name exists.
"""

import math
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import F
from django.utils import timezone
from django.utils.crypto import salted_hmac

from ppsr_party.api.addresses import network_of
from ppsr_party.api.models import LoginAttempts
from ppsr_party.console.bases import AuthenticationForm

ATTEMPTS = 10
WINDOW = timedelta(minutes=5)
NAME_ATTEMPTS = 30
NAME_WINDOW = timedelta(hours=1)
KNOWN_FOR = timedelta(days=90)
_COUNT = f"""
    INSERT INTO {LoginAttempts._meta.db_table} AS attempts (source, count, ends_at)
    VALUES (%s, 1, %s) ON CONFLICT (source) DO UPDATE SET count = attempts.count + 1
    RETURNING count, ends_at
"""


class LoginForm(AuthenticationForm):
    """Attempts are counted in PostgreSQL, without which no password can be checked anyway."""

    def clean(self) -> dict[str, Any]:
        assert self.request
        name, now = str(self.cleaned_data.get("username")), timezone.now()
        name_and_address = f"{network_of(self.request)} {name}"
        from_here = salted_hmac("login", name_and_address).hexdigest()
        from_anywhere = salted_hmac("login name", name).hexdigest()
        known = salted_hmac("known login", name_and_address).hexdigest()
        rows = LoginAttempts.objects
        rows.filter(ends_at__lte=now).delete()
        is_known = rows.filter(source=known).exists()

        # Counted before the password is checked, so that parallel guesses gain nothing.
        _count_or_refuse(from_here, ATTEMPTS, WINDOW, now)
        if not is_known:
            _count_or_refuse(from_anywhere, NAME_ATTEMPTS, NAME_WINDOW, now)
        values = super().clean()
        if self.get_user():
            if not is_known:
                # Only this attempt is taken back. A fresh count would show that the name exists.
                rows.filter(source=from_anywhere).update(count=F("count") - 1)
                rows.filter(source=from_anywhere, count__lte=0).delete()
            rows.filter(source=from_here).delete()
            rows.update_or_create(source=known, defaults={"ends_at": now + KNOWN_FOR})
        return values


def _count_or_refuse(source: str, most: int, window: timedelta, now: datetime) -> None:
    with connection.cursor() as cursor:
        cursor.execute(_COUNT, [source, now + window])
        attempts, ends_at = cursor.fetchone()
    if attempts > most:
        minutes = math.ceil((ends_at - now) / timedelta(minutes=1))
        raise ValidationError(f"Too many failed logins. Try again in {minutes} min.")
