"""The recommender's records, as the API and files name them."""

from django.conf import settings

from ppsr.feedback import TYPES
from ppsr_party.records import kinds
from ppsr_party.records.tables import BadField, Extra, Field, Row, Table
from recommender import models

# The topics whose revisions say what has changed.
CATALOGUE = "catalogue"
PEOPLE = "users and feedback"
LIVE_MODEL = "live model"


def _check_value(row: Row) -> None:
    scale = settings.PPSR_FEEDBACK.rating_scale
    if row["type"] == "rating" and not 0 < row.get("value", 0) <= scale:
        raise BadField("value", f"of a rating must be above 0 and at most {scale:g}")
    if row.get("value", 0) < 0:
        raise BadField("value", "is a count, and cannot be negative")


USERS = Table(
    "users",
    models.User,
    (
        Field("user_id", kinds.ID, "Your id for the user.", "external_id", key=True),
        Field("social_id", kinds.OPTIONAL_ID, "The provider's id for their link. Empty unlinks."),
    ),
    PEOPLE,
    extras=(Extra("features", kinds.ANY),),
    created_on_mention=True,
)

ITEMS = Table(
    "items",
    models.Item,
    (
        Field("item_id", kinds.ID, "Your id for the item.", "external_id", key=True),
        Field("title", kinds.TEXT, "Shown in lists and reasons."),
        Field("description", kinds.TEXT, "A view for clustering."),
        Field("categories", kinds.TEXT_LIST, "A view for clustering, and a filter."),
        Field("tags", kinds.TEXT_LIST, "A view for clustering. A repeated tag weighs more."),
        Field("hidden", kinds.FLAG, "A hidden item is in no list."),
        Field("shared_id", kinds.OPTIONAL_ID, "An id that other services know, such as an ISBN."),
    ),
    CATALOGUE,
    extras=(Extra("texts", kinds.TEXT, prefix="text_"), Extra("attributes", kinds.ANY)),
    stamped=True,
)

FEEDBACK = Table(
    "feedback",
    models.Feedback,
    (
        Field("user_id", kinds.ID, "An unknown user is created.", key=True, refers_to=USERS),
        Field("item_id", kinds.ID, "A stored item.", key=True, refers_to=ITEMS),
        Field("type", kinds.choice(TYPES, blank="like"), "The default is like.", key=True),
        Field("value", kinds.NUMBER, "Stars for a rating, else a running total. The default is 1."),
        Field("timestamp", kinds.TIME, "UTC unless it has a zone. The default is now."),
        Field("comment", kinds.TEXT, "An item's comments are a view for clustering."),
        Field("answer_id", kinds.UUID_KIND, "The answer that showed the item."),
    ),
    PEOPLE,
    refine=_check_value,
)

FACTS = Table(
    "facts",
    models.Fact,
    (
        Field("head", kinds.ID, "An item id or another entity.", key=True),
        Field("relation", kinds.ID, "What ties the two.", key=True),
        Field("tail", kinds.ID, "An item id or another entity.", key=True),
    ),
    "facts",
)

TABLES = (USERS, ITEMS, FEEDBACK, FACTS)
