from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now


class Reading(models.Model):
    """A connected member's token, and how far their account has been read with it."""

    account = models.OneToOneField("osn_provider.Account", models.CASCADE)
    # A tokens.Token.
    sealed_token = models.BinaryField()
    due_at = models.DateTimeField("next reading", db_index=True)
    read_at = models.DateTimeField("last read", null=True)
    # When every page of their follows was last read, and the server's latest count of them.
    follows_read_at = models.DateTimeField(null=True)
    follow_count = models.IntegerField(default=0)
    # While a long list of follows is being read: where it goes on, and the ids so far.
    next_page = models.TextField(blank=True)
    follows_so_far = ArrayField(models.TextField(), default=list)
    # The server shows no posts to visitors, so none are read.
    posts_are_hidden = models.BooleanField(default=False)
    # The tries that have failed since the last success, and why the latest did.
    failures = models.IntegerField(default=0)
    last_error = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"reading {self.pk}"


class Revocation(models.Model):
    """A token that is no longer needed. It is kept until its server has revoked it."""

    sealed_token = models.BinaryField()
    created_at = models.DateTimeField(db_default=Now())
    due_at = models.DateTimeField(db_default=Now())
    last_error = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"revocation {self.pk}"
