from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from ppsr.exchange.messages import LARGEST_PANEL, LONGEST_LIST
from ppsr.exchange.terms import LIST_LENGTH, Method
from ppsr_party.api.models import Credential
from ppsr_party.privacy.models import Key
from ppsr_party.records.models import Named, id_field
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


def _limit(default: int, least: int, most: int, help_text: str) -> "models.IntegerField[int, int]":
    validators = [MinValueValidator(least), MaxValueValidator(most)]
    return models.IntegerField(default=default, validators=validators, help_text=help_text)


class Partner(Credential):
    """A recommender that may run exchanges with this provider, within these limits."""

    name = models.CharField(max_length=100, unique=True)
    expires_at = models.DateTimeField(
        null=True, blank=True, help_text="When the agreement ends, if it does."
    )
    period_days = _limit(7, 1, 366, "The period that the two quotas are counted over.")
    exchanges_per_target = _limit(5, 1, 10**4, "Each one tells the partner more about that person.")
    exchanges_per_partner = _limit(200_000, 0, 10**9, "0 pauses the partner.")
    list_length = _limit(
        LIST_LENGTH, 1, LONGEST_LIST, "A longer list says more about who the target's friends are."
    )
    list_days = _limit(30, 1, 366, "How long the partner may keep a list.")
    exchange_minutes = _limit(60, 1, 24 * 60, "How long an opened exchange can still be ranked.")
    smallest_panel = _limit(50, 1, LARGEST_PANEL, "The fewest consenting members to hide among.")
    largest_panel = _limit(1_000_000, 1, LARGEST_PANEL, "The most members in an epoch.")
    largest_upload_mib = _limit(16_384, 0, 10**7, "The most stored rows in an epoch, in MiB.")
    method = models.CharField(
        max_length=20,
        choices=[(method.value, method.value) for method in Method],
        blank=True,
        help_text="The only method allowed. Leave it empty to allow both.",
    )

    def __str__(self) -> str:
        return self.name

    def allows(self, method: str) -> bool:
        return self.method in ("", method)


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


class Epoch(models.Model):
    class State(models.TextChoices):
        ARRIVING = "arriving"
        SERVING = "serving"
        REPLACED = "replaced"

    partner = models.ForeignKey(Partner, models.CASCADE, db_index=False)
    reference = models.UUIDField(help_text="The partner's name for it.")
    state = models.CharField(max_length=10, choices=State, default=State.ARRIVING)
    method = models.CharField(max_length=20)
    panel_size = models.IntegerField()
    # The partner's public key, and the length of its rows.
    modulus = models.BinaryField()
    slots = models.IntegerField()
    chunk_size = models.IntegerField()
    received_chunks = ArrayField(models.IntegerField(), default=list)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(name="epoch_key", fields=["partner", "reference"])]

    def __str__(self) -> str:
        return str(self.reference)

    @property
    def chunks(self) -> int:
        return -(-self.panel_size // self.chunk_size)


class Member(models.Model):
    """A panel member who has consented. Withdrawing the link deletes this, and the stored row."""

    epoch = models.ForeignKey(Epoch, models.CASCADE, db_index=False)
    position = models.IntegerField()
    link = models.ForeignKey(Link, models.CASCADE, db_index=False)
    # Encrypted under the partner's key. Empty in the direct method.
    row = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="member_key", fields=["epoch", "position"]),
            # A repeated member would count towards the panel's size while hiding nobody.
            models.UniqueConstraint(name="member_link", fields=["link", "epoch"]),
        ]

    def __str__(self) -> str:
        return f"member {self.position} of {self.epoch}"


class Exchange(models.Model):
    """Keeps each reply, so that a repeated request gets the same one."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_index=False)
    reference = models.UUIDField(help_text="The partner's name for it.")
    # The target. Null once they have withdrawn, which the partner is told until it acknowledges.
    link = models.ForeignKey(Link, models.SET_NULL, null=True)
    withdrawal_acknowledged = models.BooleanField(default=False)
    epoch_reference = models.UUIDField()
    # The job that is making the next reply.
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    # The key and the encoded reply of step 2, until they have been used.
    key = models.ForeignKey(Key, models.PROTECT, null=True, related_name="+")
    weighed = models.BinaryField(null=True)
    # The partner's Slots message, until it is ranked, and its digest for good.
    slots = models.BinaryField(null=True)
    slots_digest = models.CharField(max_length=64, blank=True)
    ranking = models.BinaryField(null=True)
    list_expires_at = models.DateTimeField(null=True)
    # The code and the words that the partner is given, if a job has refused.
    refusal = models.CharField(max_length=50, blank=True)
    refusal_detail = models.TextField(blank=True)
    created_at = models.DateTimeField(db_default=Now())
    expires_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="exchange_key", fields=["partner", "reference"])
        ]
        indexes = [
            models.Index(name="exchange_quota", fields=["partner", "created_at"]),
            models.Index(
                name="exchange_withdrawn",
                fields=["partner"],
                condition=Q(link=None, withdrawal_acknowledged=False),
            ),
        ]

    def __str__(self) -> str:
        return str(self.reference)
