"""Whom a round still waits for."""

import time
from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from federation.hub.models import Seat


class Attendance:
    """Members cannot be seen while the hub is down, so a worker's count starts when it does."""

    def __init__(self) -> None:
        self._began = timezone.now()
        self._stage, self._stage_began = "", time.monotonic()

    def expected(self, stage: str, names: Collection[str]) -> list[str]:
        """Those of `names` that have called lately, unless the stage has run out of time."""
        if stage != self._stage:
            self._stage, self._stage_began = stage, time.monotonic()
        if time.monotonic() - self._stage_began >= settings.PPSR_PHASE_MINUTES * 60:
            return []
        lately = timezone.now() - timedelta(seconds=settings.PPSR_ABSENT_SECONDS)
        if self._began > lately:
            return sorted(names)
        seats = Seat.objects.filter(name__in=names, seen_at__gt=lately)
        return sorted(seats.values_list("name", flat=True))
