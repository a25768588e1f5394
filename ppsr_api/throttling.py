"""Each key's requests, counted per minute in Redis."""

from functools import cache
from typing import Any

import redis
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from ppsr_api.models import ApiKey

WINDOW_SECONDS = 60


@cache
def redis_client(url: str) -> redis.Redis:
    return redis.Redis.from_url(
        url, socket_connect_timeout=0.25, socket_timeout=0.25, retry=Retry(NoBackoff(), 0)
    )


class KeyThrottle(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        key = request.auth
        if not isinstance(key, ApiKey):
            return True
        counter = f"ppsr:requests:{key.digest[:16]}"
        commands = redis_client(settings.REDIS_URL).pipeline()
        commands.set(counter, 0, ex=WINDOW_SECONDS, nx=True)
        commands.incr(counter)
        commands.ttl(counter)
        try:
            _, count, self.seconds_left = commands.execute()
        except redis.RedisError:
            # Serving matters more than the limit.
            return True
        return count <= key.requests_per_minute

    def wait(self) -> float:
        return max(self.seconds_left, 1)
