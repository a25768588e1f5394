"""Deletes what has outlived its use."""

from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now

from recommender.models import Answer, Exchange


def prune() -> None:
    Exchange.objects.filter(expires_at__lt=Now()).delete()
    Answer.objects.filter(created_at__lt=Now() - timedelta(days=settings.PPSR_ANSWER_DAYS)).delete()
