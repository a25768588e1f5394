"""Counts how far people get in connecting a social account. The counts name nobody."""

from collections import Counter, defaultdict
from datetime import timedelta
from enum import StrEnum

from django.db.models import Sum
from django.db.models.functions import Now

from ppsr_party.console import counts
from ppsr_party.console.models import HourlyCount


class Step(StrEnum):
    STARTED = "started"
    DECLINED = "declined"
    AGREED = "agreed"
    CONNECTED = "connected"
    GOT_LIST = "got_list"


STARTED, DECLINED, AGREED, CONNECTED, GOT_LIST = Step

TITLES = {
    STARTED: "Started",
    DECLINED: "Declined",
    AGREED: "Agreed",
    CONNECTED: "Connected",
    GOT_LIST: "Got a list",
}
# How far back the dashboards and the metrics add up.
DAYS = 30


def count(step: Step, partner: str = "", *, people: int = 1) -> None:
    """Counts a step, in the caller's transaction. A provider gives the partner's name."""
    counts.add(counts.Kind.CONNECTING, partner, {step.value: people})


def totals() -> defaultdict[str, Counter[Step]]:
    """The counts of the last `DAYS` days, by the partner's name."""
    recent = HourlyCount.objects.filter(
        kind=counts.Kind.CONNECTING, hour__gt=Now() - timedelta(days=DAYS)
    )
    found: defaultdict[str, Counter[Step]] = defaultdict(Counter)
    for partner, step, total in recent.values_list("sender", "reason").annotate(Sum("count")):
        found[partner][Step(step)] = int(total)
    return found
