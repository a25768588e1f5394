"""Stored items and feedback, in the forms that the numeric code takes."""

from collections.abc import Mapping

from django.conf import settings
from django.contrib.postgres.aggregates import StringAgg
from django.db.models import (
    Case,
    Count,
    Exists,
    Expression,
    F,
    Field,
    FloatField,
    Func,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
    Value,
    When,
)
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce, Least

from ppsr.arrays import Records
from ppsr.clustering.views import ItemContent
from ppsr.feedback import EVENT, TYPES, Opinions, opinions
from ppsr.vocabulary import Vocabulary
from ppsr_party.records.revisions import read_array
from recommender.history import same_type
from recommender.models import Feedback, Item

# The fields of ppsr.feedback.EVENT, in SQL.
EVENT_COLUMNS = (
    "user_id",
    "item_id",
    f"array_position('{{{','.join(TYPES)}}}', type::text) - 1",
    "value",
    "date_part('epoch', timestamp)",
    "quantity",
    "CASE WHEN order_id = '' THEN 0 ELSE hashtext(order_id) & 2147483647 | 1 END",
)


def read_events(feedback: QuerySet[Feedback]) -> Records:
    columns = (RawSQL(column, (), Field()) for column in EVENT_COLUMNS)
    return read_array(feedback.order_by("pk").values_list(*columns), EVENT)


def read_opinions(feedback: QuerySet[Feedback]) -> Opinions:
    return opinions(read_events(feedback), settings.PPSR_FEEDBACK)


def epoch_seconds(column: str) -> Func:
    return Func(Value("epoch"), column, function="date_part", output_field=FloatField())


def read_contents(
    items: QuerySet[Item], comments: Mapping[int, str]
) -> tuple[Vocabulary, list[ItemContent]]:
    rows = items.order_by("pk").values_list(
        "pk", "description", "tags", "categories", "texts", "title"
    )
    contents = {
        pk: ItemContent(description, tags, categories, comments.get(pk, ""), texts, title)
        for pk, description, tags, categories, texts, title in rows.iterator()
    }
    return Vocabulary.of(list(contents)), list(contents.values())


def read_comments(items: QuerySet[Item]) -> dict[int, str]:
    commented = Feedback.objects.filter(item__in=items).exclude(comment="").values_list("item")
    return dict(commented.annotate(text=StringAgg("comment", "\n", order_by="pk")))


def sum_strengths(feedback: QuerySet[Feedback], factor: Expression | float = 1.0) -> Records:
    """Records of an `item`, a `total` of weights and a number of `rows`. An item may have several.

    Every purchase counts, less what was returned of it. Of the other types, only a user's latest
    row about the item does, so that one person's many views do not make it popular.
    """
    config = settings.PPSR_FEEDBACK
    purchases = Feedback.objects.filter(
        user=OuterRef("user"), item=OuterRef("item"), type="purchase"
    )
    bought = purchases.filter(timestamp__lte=OuterRef("timestamp"), quantity__gt=0)
    returned = F("quantity") / Subquery(bought.order_by("-timestamp").values("quantity")[:1])
    weight = Case(
        When(value=0, then=0.0),
        When(Q(type="rating", value__gte=config.high_from), then=config.high_rating),
        When(Q(type="rating", value__lte=config.low_up_to), then=config.low_rating),
        When(type="return", then=-config.purchase * Least(Coalesce(returned, 0.0), 1.0)),
        *(When(type=name, then=getattr(config, name, 0.0)) for name in TYPES),
        output_field=FloatField(),
    )
    is_trade = Q(type__in=("purchase", "return"))
    at = OuterRef("timestamp")
    later = same_type().filter(Q(timestamp__gt=at) | Q(timestamp=at, pk__gt=OuterRef("pk")))
    trades, others = (
        rows.values_list("item").annotate(total=Sum(weight * factor), rows=Count("*"))
        for rows in (feedback.filter(is_trade), feedback.filter(~is_trade, ~Exists(later)))
    )
    dtype = [("item", "i8"), ("total", "f8"), ("rows", "i8")]
    return read_array(trades.union(others, all=True), dtype)
