"""The state of the model, the exchanges and the funnel, for Prometheus."""

from collections.abc import Iterator

from django.db.models import Count, Q
from django.db.models.functions import Now
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily as Gauge

from ppsr_party.console import funnel
from recommender.exchange import budget, readiness
from recommender.exchange.models import Exchange, Provider
from recommender.models import ModelVersion


def collect() -> Iterator[Gauge]:
    for made in ModelVersion.objects.filter(is_live=True).values_list("created_at", flat=True):
        age = (timezone.now() - made).total_seconds()
        yield Gauge("ppsr_model_age_seconds", "Time since the live model was trained.", age)

    exchanges = Gauge("ppsr_exchanges", "Each user's latest exchange.", labels=["state"])
    counts = Exchange.objects.filter(expires_at__gt=Now()).aggregate(
        pending=Count("pk", filter=Q(items=None, refusal="")),
        done=Count("pk", filter=~Q(items=None)),
        refused=Count("pk", filter=~Q(refusal="")),
    )
    for state, count in counts.items():
        exchanges.add_metric([state], count)
    yield exchanges

    for provider in Provider.objects.all():
        is_up = not (provider.trouble or provider.refusal)
        yield Gauge("ppsr_provider_up", "1 if the provider would answer an exchange.", is_up)
        yield Gauge("ppsr_epsilon_spent", "Today's sum.", budget.spent_today(provider))
        yield from _connecting()


def _connecting() -> Iterator[Gauge]:
    steps = Gauge(
        "ppsr_connecting", f"Steps in connecting, in the last {funnel.DAYS} days.", labels=["step"]
    )
    totals = funnel.totals()[""]
    for step in funnel.Step:
        steps.add_metric([step], totals[step])
    yield steps

    needed = 0 if readiness.is_panel_accepted() else readiness.members_needed()
    if needed is not None:
        missing = needed - readiness.possible_members()[:needed].count()
        yield Gauge("ppsr_panel_shortfall", "How many more the smallest panel needs.", missing)
