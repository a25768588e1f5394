"""The groups that people are hidden in, and the first lists that are awaited."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from ppsr_party.records.models import id_field


class TasteGroup(models.Model):
    """Users with similar tastes, linked or not. An erased one's key goes at the next update."""

    users = ArrayField(models.BigIntegerField())
    # For each of them, how many items they liked when their group was last chosen.
    likes_when_placed = ArrayField(models.IntegerField())

    def __str__(self) -> str:
        return f"group of {len(self.users)}"


class AwaitedList(models.Model):
    """A link that a user has connected, until it gets its first social list or ends."""

    social_id = id_field()

    class Meta:
        constraints = [models.UniqueConstraint(name="awaited_list_key", fields=["social_id"])]

    def __str__(self) -> str:
        return "awaited list"
