from django.contrib.postgres.fields import ArrayField
from django.db import models


class Recount(models.Model):
    """The users whose feedback one statement has changed. Triggers on that table add these."""

    users = ArrayField(models.BigIntegerField())

    def __str__(self) -> str:
        return f"recount {self.pk}"


class Ballot(models.Model):
    """One user's VOTES as they were last counted, so that they can be taken back."""

    # No foreign key, since it has to outlast an erased user until the next count.
    user = models.BigIntegerField(primary_key=True)
    votes = models.BinaryField()

    def __str__(self) -> str:
        return f"ballot {self.pk}"


class VoteSums(models.Model):
    """What one count changed, as VOTES. All the rows together add up to all the ballots."""

    revision = models.BigIntegerField(db_index=True)
    sums = models.BinaryField()
    # These rows stand for every count up to their revision.
    is_merged = models.BooleanField(default=False)
    # A digest of the weights of the types of feedback that it was counted with.
    weights = models.TextField()

    def __str__(self) -> str:
        return f"sums of revision {self.revision}"
