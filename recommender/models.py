import uuid
from datetime import datetime, timedelta

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.functions import TransactionNow
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from ppsr_party.privacy.models import Key
from ppsr_party.records import limits
from ppsr_party.records.models import Named, id_field
from recommender.connections import models as connection_models  # noqa: F401
from recommender.evaluations import Evaluation  # noqa: F401
from recommender.exchange import models as exchange_models  # noqa: F401
from recommender.popularity import models as popularity_models  # noqa: F401
from recommender.scenarios.models import Assignment, Scenario
from recommender.trends.models import DailyFigure  # noqa: F401
from workers.models import Job

LONGEST_TYPE = 40
_IS_IMPRESSION = Q(type="impression")


class User(Named):
    social_id = id_field(blank=True)
    features = models.JSONField(default=dict, blank=True)

    class Meta(Named.Meta):
        indexes = [models.Index(name="user_social_id", fields=["social_id"])]
        constraints = [
            *Named.Meta.constraints,
            models.UniqueConstraint(
                name="one_user_for_each_social_id", fields=["social_id"], condition=~Q(social_id="")
            ),
        ]


class EndedLink(models.Model):
    """A link that has ended here. It is kept until the provider has been told."""

    # The SHA-256 of the social id, so that the id itself is gone at once.
    digest = models.CharField(max_length=64)
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return f"link ended at {self.created_at}"


class Item(Named):
    title = models.TextField(blank=True)
    description = models.TextField(blank=True)
    categories = ArrayField(models.TextField(), default=list, blank=True)
    tags = ArrayField(models.TextField(), default=list, blank=True)
    hidden = models.BooleanField(default=False)
    shared_id = id_field(blank=True)
    group_id = id_field(blank=True)
    embedding = ArrayField(models.FloatField(), default=list, db_default=[], blank=True)
    texts = models.JSONField(default=dict, blank=True)
    attributes = models.JSONField(default=dict, blank=True)
    revision = models.BigIntegerField(db_index=True, editable=False)
    # The same for all the items of one file or request.
    created_at = models.DateTimeField(db_default=TransactionNow(), editable=False)


class FeedbackType(models.Model):
    """A type of feedback that the service has declared, beside the built-in ones."""

    name = models.CharField(max_length=LONGEST_TYPE)
    weight = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(name="feedback_type_key", fields=["name"])]

    def __str__(self) -> str:
        return self.name


class FeedbackRows(models.QuerySet["Feedback"]):
    def impressions(self) -> "FeedbackRows":
        return self.filter(_IS_IMPRESSION)

    def without_impressions(self) -> "FeedbackRows":
        """What users did themselves. Someone with none of it is a newcomer."""
        return self.exclude(_IS_IMPRESSION)

    def last_id(self) -> int:
        return int(self.aggregate(last=models.Max("pk", default=0))["last"])


class Feedback(models.Model):
    user = models.ForeignKey(User, models.CASCADE, db_index=False)
    item = models.ForeignKey(Item, models.CASCADE, db_index=False)
    # A built-in type, or a FeedbackType's name.
    type = models.CharField(max_length=LONGEST_TYPE)
    value = models.FloatField(default=1)
    timestamp = models.DateTimeField(default=timezone.now, db_index=True)
    comment = models.TextField(blank=True)
    # Not a foreign key, because answers are pruned and feedback is kept.
    answer_id = models.UUIDField(null=True, blank=True)
    order_id = id_field(blank=True)
    line_id = models.CharField(
        max_length=limits.ID_CHARACTERS, db_collation="C", blank=True, default="", db_default=""
    )
    quantity = models.FloatField(default=1)
    price = models.FloatField(null=True, blank=True)
    # The row came without a timestamp, and has the time of its arrival.
    untimed = models.BooleanField(default=True)
    # What tells it from the other rows of its user, item and type. See `recommender.history`.
    occurrence = models.TextField(db_collation="C", blank=True, editable=False)

    objects = FeedbackRows.as_manager()

    class Meta:
        verbose_name_plural = "feedback"
        constraints = [
            models.UniqueConstraint(
                name="feedback_key", fields=["user", "item", "type", "occurrence"]
            )
        ]
        indexes = [
            # The planner may prefer it to the key for finding one row, so it has the user too.
            models.Index(name="feedback_item", fields=["item", "user"]),
            models.Index(
                name="feedback_answer", fields=["answer_id"], condition=~Q(answer_id=None)
            ),
            # A list reads its user's history without passing over their impressions.
            models.Index(
                name="feedback_history", fields=["user", "item"], condition=~_IS_IMPRESSION
            ),
            models.Index(
                name="feedback_impression", fields=["user", "timestamp"], condition=_IS_IMPRESSION
            ),
        ]

    def __str__(self) -> str:
        return f"{self.type} by {self.user} of {self.item}"


class Fact(models.Model):
    head = id_field()
    relation = id_field()
    tail = id_field()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="fact_key", fields=["head", "relation", "tail"])
        ]

    def __str__(self) -> str:
        return f"{self.head} {self.relation} {self.tail}"


class ModelVersion(models.Model):
    is_live = models.BooleanField(default=False)
    # Only the live one can be. While it is, a training keeps its model without making it live.
    is_pinned = models.BooleanField(default=False, db_default=False)
    # The state of the data that it was trained on.
    catalogue_revision = models.BigIntegerField()
    catalogue_lanes = ArrayField(models.BigIntegerField(), default=list)
    feedback_revision = models.BigIntegerField()
    last_feedback_id = models.BigIntegerField()
    summary = models.JSONField()
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="one_live_model", fields=["is_live"], condition=Q(is_live=True)
            )
        ]

    def __str__(self) -> str:
        return f"model {self.pk}"


class ModelPart(models.Model):
    """A model's bytes are its parts in the order of their keys."""

    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="parts")
    content = models.BinaryField()

    def __str__(self) -> str:
        return f"part {self.pk}"


def next_night() -> datetime:
    now = timezone.now()
    today = now.replace(hour=3, minute=0, second=0, microsecond=0)
    return today if today > now else today + timedelta(days=1)


class Schedule(models.Model):
    """When to retrain, if the data has changed. There is one row."""

    enabled = models.BooleanField(default=True)
    next_run = models.DateTimeField(default=next_night, help_text="In UTC.")
    every_hours = models.PositiveSmallIntegerField(
        default=24, validators=[MinValueValidator(1), MaxValueValidator(24 * 366)]
    )

    def __str__(self) -> str:
        return "training schedule"


class Erasure(models.Model):
    """Someone was erased. Models that were trained before it have to go."""

    feedback_revision = models.BigIntegerField()
    at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return f"erasure at {self.at}"


class PairedProviders(models.Manager["Provider"]):
    def get_queryset(self) -> models.QuerySet["Provider"]:
        return super().get_queryset().exclude(url="")


class Provider(models.Model):
    """The social network that this recommender is paired with. There is at most one row.

    Unpairing empties its address and leaves the row, so that the limits and the spending stay.
    """

    url = models.URLField(max_length=500)
    sealed_secret = models.BinaryField()
    fingerprint = models.CharField(max_length=64, help_text="Of the provider's identity key.")
    partner = models.BigIntegerField(null=True, help_text="Which of its partners this is.")
    largest_epsilon = models.FloatField(
        default=2.0,
        validators=[MinValueValidator(0.01)],
        help_text="No exchange runs while PPSR_EPSILON is above this.",
    )
    daily_epsilon = models.FloatField(
        default=100_000.0,
        validators=[MinValueValidator(0)],
        help_text="The most that the ε of one day's exchanges may add up to.",
    )
    epsilon_spent = models.FloatField(default=0, editable=False)
    epsilon_spent_on = models.DateField(null=True, editable=False)
    # Why the last call failed, or empty if it did not.
    trouble = models.TextField(blank=True)
    # The code that any exchange would be refused with, as of the last notices.
    refusal = models.CharField(max_length=50, blank=True, default="", db_default="")
    # How many linked users had feedback when an epoch last started by itself.
    panel_tried = models.IntegerField(null=True, editable=False)

    objects = PairedProviders()

    def __str__(self) -> str:
        return self.url


class Epoch(models.Model):
    """A frozen panel. One serves, while at most one newer is on its way."""

    class State(models.TextChoices):
        OFFERED = "offered"
        UPLOADING = "uploading"
        SERVING = "serving"
        REFUSED = "refused"

    # What the provider calls it. An epoch that is offered again gets another.
    reference = models.UUIDField(default=uuid.uuid4, unique=True)
    state = models.CharField(max_length=10, choices=State, default=State.OFFERED)
    method = models.CharField(max_length=20, blank=True)
    key = models.ForeignKey(Key, models.PROTECT, related_name="+")
    # With stored rows: epochs whose rows lie along the same axes can read each other's sketches.
    axes = models.UUIDField(null=True)
    # The provider's bases for commitments, once their proof has held.
    bases = models.BinaryField(null=True)
    # In the direct method: the items' primary keys, in a secret order.
    candidates = ArrayField(models.BigIntegerField())
    slots = models.IntegerField()
    largest_preference = models.IntegerField()
    panel_size = models.IntegerField()
    uploaded = models.IntegerField(default=0)
    departures = models.IntegerField(default=0)
    digest = models.CharField(max_length=64)
    # Why it was refused or, while it is serving, why every exchange on it would be.
    refusal = models.TextField(blank=True)
    created_at = models.DateTimeField(db_default=Now())
    offered_at = models.DateTimeField(db_default=Now())
    # No later feedback has entered a row, a group or a decoder. It is null where that is not known.
    last_feedback_id = models.BigIntegerField(null=True)

    def __str__(self) -> str:
        return str(self.reference)


class Member(models.Model):
    """One row of an epoch. A departed member's is emptied, and deleted once the provider knows."""

    epoch = models.ForeignKey(Epoch, models.CASCADE, db_index=False)
    position = models.IntegerField()
    social_id = id_field(blank=True)
    # With stored rows: the member's taste vector.
    row = ArrayField(models.SmallIntegerField(), default=list)
    # In the direct method: indices into the candidates, each as often as the preference for it.
    columns = ArrayField(models.SmallIntegerField())

    class Meta:
        constraints = [models.UniqueConstraint(name="panel_key", fields=["epoch", "position"])]
        indexes = [models.Index(name="panel_social_id", fields=["social_id"])]

    def __str__(self) -> str:
        return f"member {self.position} of {self.epoch}"


class StoredDecoder(models.Model):
    """Turns an epoch's sketches into social lists. A new fit is a new row."""

    epoch = models.OneToOneField(Epoch, models.CASCADE)
    arrays = models.BinaryField()

    def __str__(self) -> str:
        return f"decoder of {self.epoch}"


class Exchange(models.Model):
    """A user's latest exchange and, once it is done, their social list."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.OneToOneField(User, models.CASCADE)
    social_id = id_field()
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    # What the provider and the audit log call it.
    reference = models.UUIDField(null=True, db_index=True)
    restarts = models.SmallIntegerField(default=0)
    # With stored rows: the sketch, which is empty if it was implausible, and how to read it.
    sketch = ArrayField(models.IntegerField(), null=True)
    mu = models.FloatField("sharpness μ", null=True)
    axes = models.UUIDField(null=True)
    # In the direct method, kept from step 4 to step 6, so that a retry sends the same noise.
    slots = models.BinaryField(null=True)
    blinding = models.JSONField(null=True)
    # Item keys, best first.
    items = ArrayField(models.BigIntegerField(), null=True)
    # The code and the words for why there is no list.
    refusal = models.CharField(max_length=50, blank=True)
    refusal_detail = models.TextField(blank=True)
    created_at = models.DateTimeField(db_default=Now())
    # When the list, the refusal or the attempt is given up.
    expires_at = models.DateTimeField(db_index=True)
    # While a broken pairing has cut a list's life short: the end that the provider allowed.
    allowed_until = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(name="exchange_social_id", fields=["social_id"]),
            models.Index(
                name="exchange_cut_short",
                fields=["allowed_until"],
                condition=Q(allowed_until__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"exchange for {self.user}"


class Answer(models.Model):
    """One page that was served, kept for the next page and for counting clicks."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    route = models.CharField(max_length=20)
    # The statement that logs an answer locks its user, so a constraint would only do that twice.
    user = models.ForeignKey(User, models.CASCADE, null=True, db_constraint=False)
    items = ArrayField(models.BigIntegerField())
    # Each item's source is the one that its byte points to. Without bytes, each has its own.
    sources = ArrayField(models.CharField(max_length=20))
    source_places = models.BinaryField(null=True)
    earlier_items = ArrayField(models.BigIntegerField())
    # Without constraints, so that logging an answer takes no lock on what all requests share.
    scenario = models.ForeignKey(
        Scenario,
        models.DO_NOTHING,
        null=True,
        db_constraint=False,
        db_index=False,
        related_name="+",
    )
    assignment = models.ForeignKey(
        Assignment,
        models.DO_NOTHING,
        null=True,
        db_constraint=False,
        db_index=False,
        related_name="+",
    )
    created_at = models.DateTimeField(db_default=Now(), db_index=True)

    class Meta:
        indexes = [
            models.Index(
                name="answer_assignment", fields=["assignment"], condition=~Q(assignment=None)
            )
        ]

    def __str__(self) -> str:
        return str(self.id)
