"""The recommender's records, in the form that the federation's arithmetic takes."""

from dataclasses import replace

from ppsr.federation.data import Item, MemberData
from ppsr.federation.terms import Terms
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import revisions
from recommender import models
from recommender.selectors import read_opinions


def read_data(terms: Terms) -> MemberData:
    """Of a user's features, only the agreed columns."""
    with revisions.snapshot():
        rows = models.User.objects.order_by("pk").values_list("pk", "external_id", "features")
        users = [
            (pk, name, {column: features.get(column) for column in terms.columns})
            for pk, name, features in rows.iterator()
        ]
        fields = ("pk", "external_id", "shared_id", "title", "hidden")
        items = list(models.Item.objects.order_by("pk").values_list(*fields))
        facts = list(models.Fact.objects.order_by("pk").values_list("head", "relation", "tail"))
        opinions = read_opinions(models.Feedback.objects.all())
    return MemberData(
        user_ids=[name for _, name, _ in users],
        features=[features for _, _, features in users],
        items=[Item(*row[1:]) for row in items],
        opinions=replace(
            opinions,
            users=Vocabulary.of([row[0] for row in users]).positions(opinions.users),
            items=Vocabulary.of([row[0] for row in items]).positions(opinions.items),
        ),
        facts=facts,
    )
