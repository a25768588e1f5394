"""The state of the queues, for Prometheus."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count, F, Max, Q
from django.db.models.functions import Now
from prometheus_client.core import GaugeMetricFamily as Gauge

from workers.models import Job, Queue

RECENT = timedelta(hours=1)


def collect() -> Iterator[Gauge]:
    depth = Gauge("ppsr_jobs", "Jobs that have not ended.", labels=["queue", "state"])
    age = Gauge("ppsr_queue_age_seconds", "The longest wait for a worker.", labels=["queue"])
    states = [Job.State.QUEUED, Job.State.RUNNING]
    for queue in Queue.values:
        found = Job.objects.filter(queue=queue, finished_at=None).aggregate(
            wait=Max(Now() - F("due_at"), filter=Q(due_at__lte=Now()), default=timedelta()),
            **{state.value: Count("pk", filter=Q(state=state)) for state in states},
        )
        age.add_metric([queue], found["wait"].total_seconds())
        for state in states:
            depth.add_metric([queue, state.value], found[state])

    ended = Gauge("ppsr_jobs_ended", "Jobs that ended in the last hour.", labels=["kind", "state"])
    recent = Job.objects.filter(finished_at__gt=Now() - RECENT).values_list("kind", "state")
    for kind, outcome, count in recent.annotate(Count("pk")):
        ended.add_metric([kind, outcome], count)
    yield from (depth, age, ended)
