import uuid

from django.db import models
from django.db.models.functions import Now

from ppsr.exchange.messages import LONGEST_ADDRESS
from ppsr_party.records.models import id_field


class Outcome(models.TextChoices):
    """How an attempt that was not refused ends."""

    CONNECTED = "connected"
    DECLINED = "declined"
    UNAVAILABLE = "unavailable"


class ConnectionAttempt(models.Model):
    """One press of Connect. It names its user by id, since they need not be stored yet."""

    # Also the provider's name for it.
    reference = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user_id = id_field()
    state_digest = models.CharField(max_length=64, unique=True)
    sealed_verifier = models.BinaryField()
    return_to = models.CharField(max_length=LONGEST_ADDRESS)
    # Where it was pushed to, which alone may be sent its code, and what that place calls itself.
    provider_url = models.CharField(max_length=500)
    issuer = models.CharField(max_length=LONGEST_ADDRESS)
    # Of what the browser came back with. Once this is set, the state is used.
    callback_digest = models.CharField(max_length=64, blank=True)
    # An Outcome, or "refused". Empty until it has ended.
    outcome = models.CharField(max_length=20, blank=True)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        indexes = [models.Index(name="connection_attempt_user", fields=["user_id"])]

    def __str__(self) -> str:
        return str(self.reference)


class UnsettledRedemption(models.Model):
    """A code that may have made a link at the provider, which no user here is known to hold.

    It is written before the code is sent, and deleted in the transaction that links the user.
    """

    reference = models.UUIDField(primary_key=True)
    # From then on it counts as lost, and is cancelled at the provider.
    due_at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.reference)
