from django.contrib.postgres.fields import ArrayField
from django.db import models

from ppsr_party.records.models import id_field


class ConsentPage(models.Model):
    """What members read before they connect to one partner, and where they may return to."""

    partner = models.OneToOneField("osn_provider.Partner", models.CASCADE)
    shop_name = models.CharField(max_length=100)
    # Empty for the standard wording.
    text = models.TextField(blank=True)
    return_addresses = ArrayField(models.CharField(max_length=500), default=list)

    def __str__(self) -> str:
        return f"consent page for {self.shop_name}"


class Wording(models.Model):
    """A consent page as somebody agreed to it. It never changes."""

    # The SHA-256 of the text.
    digest = models.CharField(max_length=64, unique=True)
    text = models.TextField()

    def __str__(self) -> str:
        return f"wording {self.pk}"


class Agreement(models.Model):
    """What a link's member agreed to, and when. A link that the operator made has none."""

    link = models.OneToOneField("osn_provider.Link", models.CASCADE)
    wording = models.ForeignKey(Wording, models.PROTECT)
    agreed_at = models.DateTimeField()
    # Whether the funnel has counted the first answer to an exchange for this link.
    got_list = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"agreement to {self.wording}"


class Visit(models.Model):
    """One browser's sign-in to the members' pages."""

    # The SHA-256 of the secret in its cookie.
    digest = models.CharField(max_length=64, unique=True)
    account_id = id_field()
    name = models.TextField()
    sealed_token = models.BinaryField()
    # The SHA-256 of the `request_uri` of the attempt to connect that it was made for.
    request_digest = models.CharField(max_length=64)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"visit {self.pk}"
