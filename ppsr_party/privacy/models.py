import uuid

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now


class Key(models.Model):
    """A key pair. The newest for each purpose is the one in use."""

    class Purpose(models.TextChoices):
        WEIGHTS = "weights", "The provider's Paillier key"
        ROWS = "rows", "The recommender's Paillier key, for stored rows"
        BASES = "bases", "The provider's bases, for the proofs of stored rows"
        IDENTITY = "identity", "The provider's identity, which partners pin"

    purpose = models.CharField(max_length=10, choices=Purpose)
    fingerprint = models.CharField(max_length=64, unique=True)
    public = models.BinaryField()
    sealed = models.BinaryField(help_text="The private key, encrypted under PPSR_KEY_SECRET.")
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.fingerprint[:16]


class AuditEntry(models.Model):
    """Something that crossed to the other party, or that changed what may. It holds no one's id."""

    at = models.DateTimeField(db_default=Now(), db_index=True)
    event = models.CharField(max_length=50)
    counterpart = models.CharField("other party", max_length=500, blank=True)
    reference = models.UUIDField("exchange or epoch", null=True, db_index=True)
    # The key of a user's or an account's row. It leads nowhere once that row is erased.
    subject = models.BigIntegerField(null=True)
    details = models.JSONField(default=dict)

    class Meta:
        verbose_name_plural = "audit log"
        indexes = [
            models.Index(name="audit_subject", fields=["subject"], condition=~Q(subject=None))
        ]

    def __str__(self) -> str:
        return self.event


class Removal(models.Model):
    """An erasure or a withdrawal, kept so that a restore can make it again. See `removals`."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    kind = models.CharField(max_length=20)
    # A keyed digest of the id, which is gone itself.
    digest = models.BinaryField(db_index=True)
    # After a merge, the digest of whoever has taken over the person's data.
    heir = models.BinaryField(null=True)
    sealed_key = models.BinaryField(help_text="The digests' key, encrypted under PPSR_KEY_SECRET.")
    at = models.DateTimeField(db_default=Now(), db_index=True)

    def __str__(self) -> str:
        return f"removal of a {self.kind}"
