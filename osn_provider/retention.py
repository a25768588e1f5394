"""Deletes what has outlived its use."""

from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now

from osn_provider.models import Charge, Epoch, Exchange, Partner, Withdrawal


def prune() -> None:
    expired = Exchange.objects.filter(expires_at__lt=Now(), key__isnull=False)
    expired.update(key=None, weighed=None, slots=None)
    for partner in Partner.objects.all():
        # It is kept while it counts against the quotas, and while the partner may hold its list.
        period, slack = timedelta(days=partner.period_days), timedelta(days=1)
        old = Exchange.objects.filter(partner=partner, created_at__lt=Now() - period - slack)
        old.exclude(list_expires_at__gt=Now() - slack).delete()
        # Kept for at least a year, so that shortening the period for a while forgives nothing.
        counted = timedelta(days=max(partner.budget_days, 366))
        Charge.objects.filter(partner=partner.name, created_at__lt=Now() - counted).delete()
    Withdrawal.objects.filter(created_at__lt=Now() - timedelta(days=366)).delete()
    ended = Q(partner__revoked_at__isnull=False) | Q(partner__expires_at__lt=Now())
    Epoch.objects.filter(ended | Q(state=Epoch.State.REPLACED)).delete()
