from django.db import models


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

    def __str__(self) -> str:
        return self.name
