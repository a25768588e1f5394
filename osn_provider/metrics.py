"""The state of the exchanges, the funnel and the panels, for Prometheus."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count, Q
from django.db.models.functions import Now
from prometheus_client.core import GaugeMetricFamily as Gauge

from osn_provider import states
from osn_provider.mastodon import health
from osn_provider.models import Partner
from ppsr_party.console import funnel


def collect() -> Iterator[Gauge]:
    exchanges = Gauge(
        "ppsr_partner_exchanges", "Exchanges in the quota's period.", labels=["partner", "state"]
    )
    for partner in Partner.objects.filter(revoked_at=None):
        since = Now() - timedelta(days=partner.period_days)
        counts = partner.exchange_set.filter(created_at__gt=since).aggregate(
            pending=Count("pk", filter=Q(ranking=None, sketch=None, refusal="")),
            done=Count("pk", filter=~Q(ranking=None, sketch=None)),
            refused=Count("pk", filter=~Q(refusal="")),
        )
        for state, count in counts.items():
            exchanges.add_metric([partner.name, state], count)
    yield exchanges
    members = Gauge("ppsr_readings", "Members who are read from Mastodon.", labels=["state"])
    for state, count in health.count_by_state().items():
        members.add_metric([state], count)
    yield members
    yield from _connecting()


def _connecting() -> Iterator[Gauge]:
    steps = Gauge(
        "ppsr_partner_connecting",
        f"Steps in connecting, in the last {funnel.DAYS} days.",
        labels=["partner", "step"],
    )
    shortfall = Gauge(
        "ppsr_partner_panel_shortfall",
        "How many more the smallest panel needs.",
        labels=["partner", "of"],
    )
    totals = funnel.totals()
    for partner in Partner.objects.filter(revoked_at=None):
        for step in funnel.Step:
            steps.add_metric([partner.name, step], totals[partner.name][step])
        panel = states.panel_progress(partner)
        shortfall.add_metric([partner.name, "links"], panel.needed - panel.linked)
        shortfall.add_metric([partner.name, "members"], panel.needed - panel.consenting)
    yield steps
    yield shortfall
