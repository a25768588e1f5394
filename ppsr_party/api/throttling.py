"""Each key's requests, counted per minute in Redis."""

import logging
import time
from functools import cache
from typing import Any

import redis
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from ppsr_party.api.models import ApiKey

logger = logging.getLogger(__name__)

WINDOW_SECONDS = 60
# How long a process leaves Redis alone after a failure, so that not every request waits for it.
PAUSE_SECONDS = 5


@cache
def redis_client(url: str) -> redis.Redis:
    return redis.Redis.from_url(
        url, socket_connect_timeout=0.25, socket_timeout=0.25, retry=Retry(NoBackoff(), 0)
    )


class KeyThrottle(BaseThrottle):
    paused_until = 0.0

    def allow_request(self, request: Request, view: Any) -> bool:
        key = request.auth
        if not isinstance(key, ApiKey) or time.monotonic() < self.paused_until:
            return True
        counter = f"ppsr:requests:{key.digest[:16]}"
        commands = redis_client(settings.REDIS_URL).pipeline()
        commands.set(counter, 0, ex=WINDOW_SECONDS, nx=True)
        commands.incr(counter)
        commands.ttl(counter)
        try:
            _, count, self.seconds_left = commands.execute()
        except redis.RedisError as error:
            # Serving matters more than the limit.
            logger.warning("Rate limits are off while Redis is unreachable: %s", error)
            KeyThrottle.paused_until = time.monotonic() + PAUSE_SECONDS
            return True
        return count <= key.requests_per_minute

    def wait(self) -> float:
        return max(self.seconds_left, 1)
