from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Now


class Scope(models.TextChoices):
    RECOMMEND = "recommend", "Ask for recommendations"
    READ = "read", "Read records and ask for recommendations"
    WRITE = "write", "Write and delete records"
    METRICS = "metrics", "Read metrics"


class Credential(models.Model):
    """A bearer secret, of which only a digest and the first few characters are kept."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField("starts with", max_length=12, editable=False)
    created_at = models.DateTimeField(db_default=Now(), editable=False)
    revoked_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True


class ApiKey(Credential):
    name = models.CharField(max_length=100)
    scopes = ArrayField(models.CharField(max_length=20, choices=Scope))
    requests_per_minute = models.PositiveIntegerField(default=60_000)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.requests_per_minute == 0:
            raise ValidationError({"requests_per_minute": "A key needs at least 1 a minute."})


class LoginAttempts(models.Model):
    """Counts the attempts on one name, from one address or from all.

    A row without attempts marks an address that the name has logged in from.
    """

    # A keyed digest, which `login` makes.
    source = models.CharField(max_length=64, primary_key=True)
    count = models.IntegerField(default=0)
    ends_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"{self.count} attempts"
