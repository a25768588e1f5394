"""All the data that a training reads, as it was at one moment."""

from dataclasses import dataclass

from django.contrib.postgres.aggregates import StringAgg
from django.db.models import Max

from ppsr.clustering.content import ItemContent
from ppsr.feedback import Opinions
from ppsr.vocabulary import Vocabulary
from ppsr_records import revisions
from recommender.models import Feedback, Item, User
from recommender.selectors import read_contents, read_opinions
from recommender.tables import CATALOGUE, PEOPLE


@dataclass(frozen=True)
class Snapshot:
    items: Vocabulary
    contents: list[ItemContent]
    opinions: Opinions
    # By user key, for linked users.
    social_ids: dict[int, str]
    catalogue_revision: int
    feedback_revision: int
    last_feedback_id: int


def take() -> Snapshot:
    with revisions.snapshot() as revision:
        commented = Feedback.objects.exclude(comment="").values_list("item")
        comments = commented.annotate(text=StringAgg("comment", "\n", order_by="pk"))
        items, contents = read_contents(Item.objects.all(), dict(comments))
        return Snapshot(
            items=items,
            contents=contents,
            opinions=read_opinions(Feedback.objects.all()),
            social_ids=dict(User.objects.exclude(social_id="").values_list("pk", "social_id")),
            catalogue_revision=revision[CATALOGUE],
            feedback_revision=revision[PEOPLE],
            last_feedback_id=Feedback.objects.aggregate(last=Max("pk"))["last"] or 0,
        )
