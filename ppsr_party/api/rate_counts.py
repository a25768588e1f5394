"""Counts requests in windows of time: in Redis for all processes, or here while Redis is away."""

import math
import threading
import time
from collections import Counter
from typing import NamedTuple

import redis

from ppsr_party.api import redis_calls


class Count(NamedTuple):
    """The requests in the present window, and when that ends."""

    requests: int
    seconds_left: int


class RateCounts:
    """In memory, it holds only the names that were counted within one window."""

    def __init__(self, window_seconds: int = 60) -> None:
        self._window = window_seconds
        self._lock = threading.Lock()
        self._own: Counter[str] = Counter()
        self._own_until = 0.0

    def add(self, name: str, requests: int) -> Count:
        """Adds the requests to that name's count."""
        shared = redis_calls.unless_away(lambda client: self._add_in_redis(client, name, requests))
        return shared or self._add_in_memory(name, requests)

    def _add_in_memory(self, name: str, requests: int) -> Count:
        with self._lock:
            now = time.monotonic()
            if now >= self._own_until:
                self._own.clear()
                self._own_until = now + self._window
            self._own[name] += requests
            return Count(self._own[name], min(math.ceil(self._own_until - now), self._window))

    def _add_in_redis(self, client: redis.Redis, name: str, requests: int) -> Count:
        counter, commands = f"ppsr:requests:{name}", client.pipeline()
        commands.set(counter, 0, ex=self._window, nx=True)
        commands.incr(counter, requests)
        commands.ttl(counter)
        _, count, seconds_left = commands.execute()
        return Count(count, max(seconds_left, 1))
