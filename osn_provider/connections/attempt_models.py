from datetime import timedelta
from typing import Literal

from django.db import models

from ppsr.exchange.messages import LONGEST_ADDRESS
from ppsr_party.api import sealing
from ppsr_party.records.models import id_field

# Long enough to reset a forgotten password at the network.
REQUEST_LIFETIME = timedelta(minutes=30)


def seal(kind: Literal["state", "token"], secret: str) -> bytes:
    """The value for an attempt's column of that kind."""
    return sealing.seal(secret.encode(), f"{kind} of an attempt")


class Attempt(models.Model):
    """One authorisation request, from the partner's pushing it to its redeeming the code.

    A redeemed one stays with its link, without its secrets. That tells a code that is used again,
    and finds the link for a partner that never got the reply.
    """

    class Stage(models.TextChoices):
        ASKED = "asked"
        REFUSED = "refused"
        AGREED = "agreed"
        REDEEMED = "redeemed"

    partner = models.ForeignKey("osn_provider.Partner", models.CASCADE, db_index=False)
    reference = models.UUIDField(help_text="The partner's name for it.")
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.ASKED)
    # The SHA-256 of its `request_uri`, and of its code.
    request_digest = models.CharField(max_length=64, unique=True)
    code_digest = models.CharField(max_length=64, blank=True, db_index=True)
    return_to = models.CharField(max_length=LONGEST_ADDRESS)
    sealed_state = models.BinaryField()
    code_challenge = models.CharField(max_length=128)
    # Who agreed, and to what. Only from their agreeing until the code is redeemed.
    account_id = id_field(blank=True)
    sealed_token = models.BinaryField()
    wording = models.ForeignKey("osn_provider.Wording", models.PROTECT, null=True, db_index=False)
    agreed_at = models.DateTimeField(null=True)
    link = models.OneToOneField("osn_provider.Link", models.CASCADE, null=True)
    # Of the request, and then of the code.
    expires_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(name="attempt_key", fields=["partner", "reference"])]
        indexes = [
            models.Index(name="attempt_open", fields=["partner"], condition=models.Q(link=None)),
            models.Index(name="attempt_account", fields=["account_id"]),
        ]

    def __str__(self) -> str:
        return str(self.reference)

    @property
    def state(self) -> str:
        return sealing.unseal(self.sealed_state, "state of an attempt").decode()

    @property
    def token(self) -> str:
        """The member's Mastodon token, or nothing."""
        return sealing.unseal(self.sealed_token, "token of an attempt").decode()
