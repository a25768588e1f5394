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
_MISTAKES = {
    "no_consent_page": "The provider has no consent page for this shop",
    "no_sign_in": "Signing in is not set up at the provider, or is turned off",
    "not_paired": "No provider is paired",
    "provider_too_old": "The provider needs an upgrade",
    "unregistered_return_to": "The shop's return_to is not exactly one on its consent page",
}
# How far back the dashboards and the metrics add up.
DAYS = 30


def count(step: Step, partner: str = "", *, people: int = 1) -> None:
    """Counts a step, in the caller's transaction. A provider gives the partner's name."""
    counts.add(counts.Kind.CONNECTING, partner, {step.value: people})


def count_start(partner: str = "") -> None:
    """Also clears the warning of refused starts, since connecting works now."""
    count(STARTED, partner)
    counts.dismiss(counts.of_last_day(counts.Kind.CONNECT).filter(sender=partner))


def count_refusal(code: str, partner: str = "") -> None:
    """Counts a refused start, if it is an operator's to mend."""
    if code in _MISTAKES:
        counts.add(counts.Kind.CONNECT, partner, {_MISTAKES[code]: 1})


def totals() -> defaultdict[str, Counter[Step]]:
    """The counts of the last `DAYS` days, by the partner's name."""
    recent = HourlyCount.objects.filter(
        kind=counts.Kind.CONNECTING, hour__gt=Now() - timedelta(days=DAYS)
    )
    found: defaultdict[str, Counter[Step]] = defaultdict(Counter)
    for partner, step, total in recent.values_list("sender", "reason").annotate(Sum("count")):
        found[partner][Step(step)] = int(total)
    return found
