"""How much feedback each item has, kept in step without counting all of it for every request.

A new row counts at once. A changed or deleted row needs a full count, which a small table gets at
once and a large one only now and then, so that counting takes a fixed share of the time.
"""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
from django.db.models import Max, QuerySet
from django.db.models.functions import Exp, Least

from ppsr.arrays import Floats, Records
from ppsr.vocabulary import Vocabulary
from recommender.models import Feedback
from recommender.selectors import epoch_seconds, sum_strengths

DAY_SECONDS = 86_400
# A full count stands for one second for every this many rows that it read.
ROWS_PER_SECOND = 10_000
# A window moves on this often, even if no feedback arrives.
MOVE_SECONDS = 60


@dataclass(frozen=True)
class _Count:
    at: float
    revision: int
    last_key: int
    sums: Records
    stands_until: float


class Tally:
    def __init__(self, days: int | None) -> None:
        """With `days`, only those count, and the oldest a twentieth as much as the newest."""
        self._days = days
        self._count: _Count | None = None

    def totals(self, items: Vocabulary, revision: int) -> Floats:
        """`revision` is the feedback's, as read during this request."""
        count = self._count
        if count is None or self._is_due(count, revision):
            count = self._recount(revision)
        sums = count.sums
        if count.revision != revision:
            added = self._sums(Feedback.objects.filter(pk__gt=count.last_key), count.at)
            sums = np.concatenate([sums, added])
        positions = items.positions(sums["item"])
        known = positions >= 0
        return np.bincount(positions[known], sums["total"][known], len(items)).astype(float)

    def _is_due(self, count: _Count, revision: int) -> bool:
        now = time.time()
        has_moved = self._days is not None and now > count.at + MOVE_SECONDS
        return now >= count.stands_until and (has_moved or count.revision != revision)

    def _recount(self, revision: int) -> _Count:
        now = time.time()
        if (old := self._count) and old.stands_until:
            # Other threads go on with the old count meanwhile.
            self._count = replace(old, stands_until=now + MOVE_SECONDS)
        last_key = Feedback.objects.aggregate(last=Max("pk", default=0))["last"]
        sums = self._sums(Feedback.objects.filter(pk__lte=last_key), now)
        seconds = int(sums["rows"].sum()) // ROWS_PER_SECOND
        self._count = count = _Count(now, revision, last_key, sums, seconds and now + seconds)
        return count

    def _sums(self, feedback: QuerySet[Feedback], now: float) -> Records:
        if self._days is None:
            return sum_strengths(feedback)
        window = self._days * DAY_SECONDS
        # A clock that runs ahead is forgiven, but not a date that would trend for years.
        start, end = (datetime.fromtimestamp(at, UTC) for at in (now - window, now + DAY_SECONDS))
        decay = Exp(Least((epoch_seconds("timestamp") - now) * (3 / window), 0.0))
        return sum_strengths(feedback.filter(timestamp__range=(start, end)), decay)


@lru_cache(maxsize=8)
def over(days: int | None) -> Tally:
    return Tally(days)
