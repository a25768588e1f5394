from django.db import models

from osn_provider.sign_in.identity import CALLBACK_PATH
from ppsr_party.api import sealing

_SECRET_LABEL = "client secret at the sign-in server"


class SignInServer(models.Model):
    """Where the network's members sign in. There is one row at most."""

    class Kind(models.TextChoices):
        OPENID = "openid", "OpenID Connect"
        MASTODON = "mastodon", "Mastodon"

    kind = models.CharField(max_length=10, choices=Kind)
    url = models.URLField(max_length=500)
    # What the members' pages call the network.
    name = models.CharField(max_length=100)
    # This provider's address, as members' browsers reach it.
    own_url = models.URLField(max_length=500)
    client_id = models.CharField(max_length=500)
    sealed_secret = models.BinaryField()
    # The claim that is the account's id. Empty for Mastodon.
    claim = models.CharField(max_length=200, blank=True, default="")
    # Further scopes that the operator has added, with spaces between them. Empty for Mastodon.
    scope = models.CharField(max_length=500, blank=True, default="")
    # While it is off nobody signs in, and the connections that exist go on.
    is_on = models.BooleanField(default=True)
    # The last fault that is the operator's to mend. A sign-in that succeeds clears it.
    last_error = models.TextField(blank=True, default="")
    failed_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def secret(self) -> str:
        return sealing.unseal(self.sealed_secret, _SECRET_LABEL).decode()

    @secret.setter
    def secret(self, secret: str) -> None:
        self.sealed_secret = sealing.seal(secret.encode(), _SECRET_LABEL)

    @property
    def redirect_uri(self) -> str:
        return self.own_url + CALLBACK_PATH
