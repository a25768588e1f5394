from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from federation.replica import Replica, StoredEntry
from ppsr.ledger import signing


class Entry(StoredEntry):
    pass


class Round(Entry):
    """The entry that opens a round stands for it in the console."""

    class Meta:
        proxy = True

    def __str__(self) -> str:
        return f"round {self.round}"


class Membership(Replica):
    ENTRIES = Entry
    IF_MISSING = "This recommender is in no federation. Join one with `ppsr federation join`."

    url = models.URLField(max_length=500)
    name = models.CharField(max_length=30)
    sealed_seed = models.BinaryField()
    # Null once it has left or been suspended.
    poll_at = models.DateTimeField(null=True, db_default=Now())
    # Why the last call to the hub failed, or empty if it did not.
    last_error = models.TextField(blank=True, db_column="trouble")


class Draw(models.Model):
    """One cohort. It outlives a membership and a restore, as what it has spent does."""

    # Empty for a draw of the first release, which is never sent again. With empty `terms` too,
    # the row only holds the roster of a cohort that is being drawn.
    cohort_id = models.CharField(max_length=32, default="")
    # Its noisy size.
    users = models.IntegerField(default=0)
    terms = models.TextField()
    # The encoded cohort, until a later one takes its place.
    upload = models.BinaryField()
    # The keys that `upload` is coded under.
    sealed_keys = models.BinaryField()
    # Keyed digests of the users that it counts. Null if they are lost, and it may count anyone.
    user_digests = models.BinaryField(null=True, db_column="roster")
    # Of the uploads in which it was the newest cohort. If one of them is refused, so is this.
    digests = ArrayField(models.CharField(max_length=64), default=list)
    created_at = models.DateTimeField(db_default=Now())
    # The codes of all the items at the time, if they were more than the cohort lists.
    catalogue = models.BinaryField(null=True)
    # The [column, value] pairs that its groups stand for. Empty if they were not kept.
    features = models.JSONField(default=list, db_default=[])

    def __str__(self) -> str:
        return f"draw {self.pk}"


class KeptFile(models.Model):
    """A copy of one of the hub's files, for the day that the hub is restored from a backup."""

    digest = models.CharField(max_length=64, primary_key=True)
    content = models.BinaryField()
    # The last round whose result needs it. Null for this member's own uploads and answers.
    round = models.IntegerField(null=True)

    def __str__(self) -> str:
        return self.digest

    @staticmethod
    def keep(content: bytes, round: int | None = None) -> None:
        digest = signing.digest(content)
        KeptFile.objects.bulk_create([KeptFile(digest, content, round)], ignore_conflicts=True)
        KeptFile.objects.filter(digest=digest).exclude(round=None).update(round=round)


class CheckedFusion(models.Model):
    """A round's result, once this member has recomputed it."""

    round = models.IntegerField(primary_key=True)
    member = models.CharField(max_length=30)
    terms = models.TextField()
    sealed_keys = models.BinaryField()
    pooled = models.BinaryField()
    # For the console: the graph, and what its codes stand for.
    graph = models.BinaryField()
    names = models.BinaryField()
    # Why it will not be served, or empty.
    refusal = models.TextField(blank=True)
    is_served = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"fusion of round {self.round}"
