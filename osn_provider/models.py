from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from ppsr_api.models import Credential
from ppsr_records.models import Named, id_field
from workers.models import Job


class Account(Named):
    pass


class Follow(models.Model):
    follower = models.ForeignKey(Account, models.CASCADE, related_name="+", db_index=False)
    followee = models.ForeignKey(Account, models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(name="follow_key", fields=["follower", "followee"])]

    def __str__(self) -> str:
        return f"{self.follower} follows {self.followee}"


class Post(Named):
    account = models.ForeignKey(Account, models.CASCADE)
    text = models.TextField(blank=True)


class Reaction(models.Model):
    class Type(models.TextChoices):
        LIKE = "like"
        COMMENT = "comment"
        REPOST = "repost"

    account = models.ForeignKey(Account, models.CASCADE, db_index=False)
    post = models.ForeignKey(Post, models.CASCADE)
    type = models.CharField(max_length=10, choices=Type)
    text = models.TextField(blank=True)
    text_is_positive = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="reaction_key", fields=["account", "post", "type"])
        ]

    def __str__(self) -> str:
        return f"{self.type} by {self.account} on {self.post}"


class Partner(Credential):
    """A recommender that may run exchanges with this provider."""

    name = models.CharField(max_length=100, unique=True)

    def __str__(self) -> str:
        return self.name


class Link(models.Model):
    """An account's consent to be used for one partner, under an id that only that partner knows."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_index=False)
    account = models.ForeignKey(Account, models.CASCADE)
    social_id = id_field()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="link_key", fields=["partner", "account"]),
            models.UniqueConstraint(name="link_social_id", fields=["partner", "social_id"]),
        ]

    def __str__(self) -> str:
        return f"{self.account} for {self.partner}"


class PaillierKey(models.Model):
    """The newest is used for new exchanges."""

    fingerprint = models.CharField(max_length=64, unique=True)
    modulus = models.BinaryField()
    sealed = models.BinaryField(help_text="The private key, encrypted under PPSR_KEY_SECRET.")
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.fingerprint[:16]


class Epoch(models.Model):
    partner = models.ForeignKey(Partner, models.CASCADE, db_index=False)
    reference = models.UUIDField(help_text="The partner's name for it.")
    panel = ArrayField(models.TextField())
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(name="epoch_key", fields=["partner", "reference"])]

    def __str__(self) -> str:
        return str(self.reference)


class Exchange(models.Model):
    """Keeps each reply, so that a repeated request gets the same one."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_index=False)
    reference = models.UUIDField(help_text="The partner's name for it.")
    epoch = models.ForeignKey(Epoch, models.CASCADE)
    social_id = id_field()
    # The job that is making the next reply.
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    key = models.ForeignKey(PaillierKey, models.PROTECT, null=True)
    # The encrypted weights, until the partner has answered them.
    weights = models.BinaryField(null=True)
    # The partner's Slots message, until it is ranked, and its digest for good.
    slots = models.BinaryField(null=True)
    slots_digest = models.CharField(max_length=64, blank=True)
    ranking = ArrayField(models.IntegerField(), null=True)
    created_at = models.DateTimeField(db_default=Now(), db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="exchange_key", fields=["partner", "reference"])
        ]

    def __str__(self) -> str:
        return str(self.reference)
