from django.db import models

from ppsr_party.records import limits


def id_field(*, blank: bool = False) -> "models.CharField[str, str]":
    """An opaque id, compared byte by byte."""
    return models.CharField(max_length=limits.ID_CHARACTERS, db_collation="C", blank=blank)


class Named(models.Model):
    """A record that others refer to by an id of the client's choosing."""

    external_id = id_field()

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(name="%(app_label)s_%(class)s_key", fields=["external_id"])
        ]

    def __str__(self) -> str:
        return self.external_id


class Revision(models.Model):
    """Counts the changes to one part of the data, so that copies in memory know their age."""

    topic = models.CharField(max_length=50, unique=True)
    number = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.topic} {self.number}"
