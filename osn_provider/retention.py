"""Deletes what has outlived its use."""

from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now

from osn_provider.models import Epoch, Exchange, Partner


def prune() -> None:
    expired = Exchange.objects.filter(expires_at__lt=Now(), key__isnull=False)
    expired.update(key=None, weighed=None, slots=None)
    for partner in Partner.objects.all():
        # Until then it counts against the quotas, and the partner may hold its list.
        kept = timedelta(days=max(partner.period_days, partner.list_days) + 1)
        Exchange.objects.filter(partner=partner, created_at__lt=Now() - kept).delete()
    ended = Q(partner__revoked_at__isnull=False) | Q(partner__expires_at__lt=Now())
    Epoch.objects.filter(ended | Q(state=Epoch.State.REPLACED)).delete()
