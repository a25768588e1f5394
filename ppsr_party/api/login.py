"""The admin's login form, which slows down the guessing of passwords."""

import math
from contextlib import suppress
from typing import Any

import redis
from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.crypto import salted_hmac

from ppsr_party.api.requests import count_hit, redis_client
from ppsr_party.console.bases import AuthenticationForm

ATTEMPTS = 10
WINDOW_SECONDS = 300


class LoginForm(AuthenticationForm):
    """Nothing is counted while Redis is down, which is when an operator most needs to get in."""

    def clean(self) -> dict[str, Any]:
        assert self.request
        who = f"{self.request.META.get('REMOTE_ADDR')} {self.cleaned_data.get('username')}"
        counter = f"ppsr:logins:{salted_hmac('login', who).hexdigest()}"
        # Counted before the password is checked, so that parallel guesses gain nothing.
        with suppress(redis.RedisError):
            attempts, seconds_left = count_hit(counter, WINDOW_SECONDS)
            if attempts > ATTEMPTS:
                minutes = math.ceil(seconds_left / 60)
                raise ValidationError(f"Too many failed logins. Try again in {minutes} min.")
        values = super().clean()
        if self.get_user():
            with suppress(redis.RedisError):
                redis_client(settings.REDIS_URL).delete(counter)
        return values
