"""Moving the clock. Python and PostgreSQL each have one, so every stored time moves instead."""

from datetime import timedelta

from django.apps import apps
from django.db import models
from django.db.models import F
from django.utils.module_loading import autodiscover_modules

from workers.celery import app


def let_pass(**duration):
    shift = timedelta(**duration)
    for model in apps.get_models():
        fields = [f for f in model._meta.local_fields if isinstance(f, models.DateField)]
        shifts = {
            f.name: shift if isinstance(f, models.DateTimeField) else timedelta(shift.days)
            for f in fields
        }
        if shifts:
            # By way of a distant past, since a time may be part of a key.
            rows, detour = model._base_manager, timedelta(days=100_000)
            rows.update(**{name: F(name) - (each + detour) for name, each in shifts.items()})
            rows.update(**{name: F(name) + detour for name in shifts})


def beat(endings=""):
    """Runs each duty on beat's own schedule once. The tests run the jobs that they queue."""
    autodiscover_modules("tasks")
    # The carry-over file needs a folder, so it is written only where a test names its duty.
    passed_over = ("sweep",) if endings else ("sweep", "ppsr_party.backups")
    for name, entry in app.conf.beat_schedule.items():
        if name.endswith(endings) and not name.startswith(passed_over):
            app.tasks[entry["task"]].run()
