"""Stored items and feedback, in the forms that the numeric code takes."""

from collections.abc import Mapping

from django.conf import settings
from django.contrib.postgres.aggregates import StringAgg
from django.db.models import (
    Case,
    Count,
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

from ppsr.arrays import Records
from ppsr.clustering.views import ItemContent
from ppsr.feedback import EVENT, TYPES, Opinions, opinions
from ppsr.vocabulary import Vocabulary
from ppsr_party.records.revisions import read_array
from recommender.models import Feedback, Item

_TYPE_INDEX = f"array_position('{{{','.join(TYPES)}}}', %(expressions)s::text) - 1"


def epoch_seconds(column: str) -> Func:
    return Func(Value("epoch"), column, function="date_part", output_field=FloatField())


def read_opinions(feedback: QuerySet[Feedback]) -> Opinions:
    kind = Func("type", template=_TYPE_INDEX, output_field=IntegerField())
    events = feedback.values_list("user", "item", kind, "value", epoch_seconds("timestamp"))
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


def read_comments(items: QuerySet[Item]) -> dict[int, str]:
    commented = Feedback.objects.filter(item__in=items).exclude(comment="").values_list("item")
    return dict(commented.annotate(text=StringAgg("comment", "\n", order_by="pk")))


def sum_strengths(feedback: QuerySet[Feedback], factor: Expression | float = 1.0) -> Records:
    """Each `item` that has such feedback, the `total` of its weights and the number of `rows`."""
    config = settings.PPSR_FEEDBACK
    weight = Case(
        When(value=0, then=0.0),
        When(Q(type="rating", value__gte=config.high_from), then=config.high_rating),
        When(Q(type="rating", value__lte=config.low_up_to), then=config.low_rating),
        *(When(type=name, then=getattr(config, name)) for name in TYPES if name != "rating"),
        default=0.0,
    )
    sums = feedback.values_list("item").annotate(total=Sum(weight * factor), rows=Count("*"))
    return read_array(sums, [("item", "i8"), ("total", "f8"), ("rows", "i8")])
