"""The state of the exchanges, for Prometheus."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count, Q
from django.db.models.functions import Now
from prometheus_client.core import GaugeMetricFamily as Gauge

from osn_provider.models import Partner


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
