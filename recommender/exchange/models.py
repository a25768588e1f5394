"""The groups that people are hidden in."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class TasteGroup(models.Model):
    """Users with similar tastes, linked or not. An erased one's key goes at the next update."""

    users = ArrayField(models.BigIntegerField())
    # For each of them, how many items they liked when their group was last chosen.
    likes_when_placed = ArrayField(models.IntegerField())

    def __str__(self) -> str:
        return f"group of {len(self.users)}"
