"""Stored items and feedback, in the forms that the numeric code takes."""

from collections.abc import Mapping

import numpy as np
from django.conf import settings
from django.db.models import (
    Case,
    Expression,
    FloatField,
    Func,
    IntegerField,
    Q,
    QuerySet,
    Sum,
    Value,
    When,
)

from ppsr.clustering.content import ItemContent
from ppsr.feedback import EVENT, TYPES, Opinions, opinions
from ppsr.vocabulary import Vocabulary
from ppsr_records.arrays import read_array
from recommender.models import Feedback, Item

_TYPE_INDEX = Func(
    "type",
    template=f"array_position('{{{','.join(TYPES)}}}', %(expressions)s::text) - 1",
    output_field=IntegerField(),
)


def epoch_seconds(column: str) -> Func:
    return Func(Value("epoch"), column, function="date_part", output_field=FloatField())


def read_opinions(feedback: QuerySet[Feedback]) -> Opinions:
    events = feedback.values_list("user", "item", _TYPE_INDEX, "value", epoch_seconds("timestamp"))
    return opinions(read_array(events, EVENT), settings.PPSR_FEEDBACK)


def read_contents(
    items: QuerySet[Item], comments: Mapping[int, str]
) -> tuple[Vocabulary, list[ItemContent]]:
    rows = items.order_by("pk").values_list("pk", "description", "tags", "categories", "texts")
    contents = {
        pk: ItemContent(description, tags, categories, comments.get(pk, ""), texts)
        for pk, description, tags, categories, texts in rows.iterator()
    }
    return Vocabulary.of(list(contents)), list(contents.values())


def sum_strengths(
    feedback: QuerySet[Feedback], items: Vocabulary, factor: Expression | float = 1.0
) -> np.ndarray:
    """For each item, the weights of those feedback rows added up in the database."""
    config = settings.PPSR_FEEDBACK
    weight = Case(
        When(value=0, then=0.0),
        When(Q(type="rating", value__gte=config.high_from), then=config.high_rating),
        When(Q(type="rating", value__lte=config.low_up_to), then=config.low_rating),
        *(When(type=name, then=getattr(config, name)) for name in TYPES if name != "rating"),
        default=0.0,
    )
    totals = feedback.values_list("item").annotate(total=Sum(weight * factor))
    found = read_array(totals, [("item", "i8"), ("total", "f8")])
    positions = items.positions(found["item"])
    known = positions >= 0
    return np.bincount(positions[known], found["total"][known], len(items)).astype(float)
