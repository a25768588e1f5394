"""Deletes what operators' visits to the admin leave behind."""

from datetime import timedelta

from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.contrib.sessions.backends.db import SessionStore
from django.db.models.functions import Now

from workers.tasks import PRUNE_SECONDS, every


def prune() -> None:
    SessionStore.clear_expired()
    kept = timedelta(days=settings.PPSR_AUDIT_DAYS)
    LogEntry.objects.filter(action_time__lt=Now() - kept).delete()


every(PRUNE_SECONDS, prune)
