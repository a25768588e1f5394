from datetime import timedelta

from django.db import models
from django.db.models.functions import Now


class CarryOverFile(models.Model):
    """A file in the carry-over folder whose contents this database has too. See `folder`."""

    name = models.CharField(max_length=255, primary_key=True)
    # What `carrying.version` was before it was written. Empty if another database wrote it.
    version = models.CharField(max_length=64, blank=True)
    took = models.DurationField(default=timedelta)
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.name


class CarryOverState(models.Model):
    """What a worker last found. The web server may not see the folder, so this one row tells it."""

    folder = models.TextField(blank=True)
    error = models.TextField(blank=True)
    unknown_files = models.IntegerField(default=0)

    def __str__(self) -> str:
        return self.folder
