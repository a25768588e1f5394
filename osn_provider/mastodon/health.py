"""The state of the readings, for the console and the metrics."""

from datetime import timedelta

from django.db.models import Count, Q
from django.db.models.functions import Now

from osn_provider.mastodon.models import Reading

# A reading is in exactly one of these states.
FAILING = Q(failures__gt=0)
WAITING = ~FAILING & Q(read_at=None)
LATE = ~FAILING & Q(read_at__lte=Now() - timedelta(days=2))
CURRENT = ~FAILING & Q(read_at__gt=Now() - timedelta(days=2))


def count_by_state() -> dict[str, int]:
    states = {"current": CURRENT, "waiting": WAITING, "late": LATE, "failing": FAILING}
    counts = {name: Count("pk", filter=condition) for name, condition in states.items()}
    return Reading.objects.aggregate(**counts)
