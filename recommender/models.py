import uuid
from datetime import datetime, timedelta

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.functions import TransactionNow
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from ppsr_party.records import limits
from ppsr_party.records.models import Named, id_field
from recommender.connections import models as connection_models  # noqa: F401
from recommender.evaluations import Evaluation  # noqa: F401
from recommender.exchange import models as exchange_models  # noqa: F401
from recommender.popularity import models as popularity_models  # noqa: F401
from recommender.scenarios.models import Assignment, Scenario
from recommender.trends.models import DailyFigure  # noqa: F401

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
