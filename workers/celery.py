"""The Celery app of whichever party DJANGO_SETTINGS_MODULE names."""

from celery import Celery

app = Celery("ppsr")
app.config_from_object("django.conf:settings", namespace="CELERY")
