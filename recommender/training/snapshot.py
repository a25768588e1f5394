"""All the data that a training reads, as it was at one moment."""

from dataclasses import dataclass

from django.db.models import Max

from ppsr.ranking.data import TrainingData
from ppsr_party.records import revisions
from recommender.models import Feedback, Item, User
from recommender.selectors import read_contents, read_opinions
from recommender.tables import CATALOGUE, PEOPLE


@dataclass(frozen=True)
class Snapshot:
    data: TrainingData
    # By user key, for linked users.
    social_ids: dict[int, str]
    catalogue_revision: int
    feedback_revision: int
    last_feedback_id: int


def take() -> Snapshot:
    with revisions.snapshot() as revision:
        items, contents = read_contents(Item.objects.all(), comments={})
        commented = Feedback.objects.exclude(comment="").order_by("pk")
        comments = list(commented.values_list("user", "item", "comment").iterator())
        return Snapshot(
            data=TrainingData(items, contents, read_opinions(Feedback.objects.all()), comments),
            social_ids=dict(User.objects.exclude(social_id="").values_list("pk", "social_id")),
            catalogue_revision=revision[CATALOGUE],
            feedback_revision=revision[PEOPLE],
            last_feedback_id=Feedback.objects.aggregate(last=Max("pk"))["last"] or 0,
        )
