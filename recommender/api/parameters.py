"""What each list route takes, and what all of them answer."""

from typing import Any

from rest_framework import serializers

from ppsr_party.api.requests import KindField, Parameters
from ppsr_party.records import kinds
from recommender.serving.conditions import Condition
from recommender.serving.visitors import SocialStatus

LONGEST_LIST = 1000
MOST_ROWS, MOST_PAGE_CONDITIONS = 20, 60
ENTRY_FIELDS = ("item_id", "title", "score", "source", "reason")


def _parse_feature(text: Any) -> tuple[str, str]:
    name, _, value = (part.strip() for part in kinds.TEXT.parse(text).partition("="))
    if not (name and value):
        raise kinds.BadValue("must look like age=30")
    return name, value


def _parse_field(text: Any) -> str:
    if (name := kinds.parse_id(text)) in ENTRY_FIELDS:
        raise kinds.BadValue(f"names {name}, which every item has already")
    return name


def _parse_share(given: Any) -> float:
    if not 0 <= (share := float(kinds.NUMBER.parse(given))) <= 1:
        raise kinds.BadValue("must be from 0 to 1")
    return share


def _parse_attribute(text: Any) -> str:
    """A scenario's caps say `category`, so that is understood too."""
    name = kinds.parse_id(text)
    return "categories" if name == "category" else name


_SHARE = kinds.Kind(_parse_share, {"type": "number", "minimum": 0, "maximum": 1})
_ATTRIBUTE = kinds.Kind(_parse_attribute, {"type": "string", "minLength": 1})
_FEATURE = kinds.Kind(_parse_feature, {"type": "string", "pattern": "^[^=]+=.+$"})
_FIELD = kinds.Kind(_parse_field, {"type": "string", "minLength": 1})
_CONDITION = kinds.Kind(Condition.parse, {"type": "string", "pattern": "^[^=!<>]+[=!<>].+$"})


def _many(kind: kinds.Kind, longest: int, help_text: str, **options: Any) -> serializers.ListField:
    return serializers.ListField(
        child=KindField(kind), max_length=longest, help_text=help_text, **options or {"default": ()}
    )


class ListParameters(Parameters):
    is_about_items = False
    not_taken: tuple[str, ...] = ()

    user_id = KindField(required=False, help_text="Who will see it. An unknown user is anonymous.")
    recent = _many(
        kinds.ID, 100, "Items that the visitor has just shown interest in, oldest first."
    )
    feature = _many(_FEATURE, 100, "What is known of the visitor, such as `age=30`.")
    n = serializers.IntegerField(min_value=1, max_value=LONGEST_LIST, default=10)
    category = _many(kinds.TEXT, 100, "Only items in any of these categories.")
    attribute = _many(
        _CONDITION,
        20,
        "Conditions such as `price<=20` or `brand=$item.brand`, with `=`, `!=`, `<`, `<=`, `>` "
        "or `>=`. All must hold, "
        "except that one of several `=` on the same attribute is enough.",
    )
    exclude = _many(kinds.ID, LONGEST_LIST, "Items to leave out.")
    include_seen = serializers.BooleanField(
        default=False,
        help_text="Whether to keep items that are recent or have the user's feedback. They rank by "
        "how likely they are to be wanted again.",
    )
    variety = KindField(
        _SHARE,
        required=False,
        help_text="From 0 to 1: how much relevance to give up for items that are unlike each "
        "other. It takes the place of the scenario's.",
    )
    scenario = KindField(required=False, help_text="The place in the app, whose rules apply.")
    fields_ = _many(_FIELD, 100, "Attributes to add to each item, such as `price`.")
    cursor = KindField(kinds.UUID_KIND, required=False, help_text="The last page's `next_cursor`.")

    def get_fields(self) -> dict[str, Any]:
        # A serializer has an attribute `fields` of its own.
        fields = super().get_fields()
        fields["fields"] = fields.pop("fields_")
        return {name: field for name, field in fields.items() if name not in self.not_taken}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        has_item = self.is_about_items or attrs.get("recent")
        if not has_item and any(each.is_about_item for each in attrs.get("attribute", ())):
            advice = "This list is about no item. For $item, send one as `recent`."
            raise serializers.ValidationError({"attribute": advice})
        return attrs


class RecommendationParameters(ListParameters):
    elsewhere = serializers.IntegerField(
        min_value=0,
        max_value=100,
        default=0,
        help_text="How many items to add, in a list of their own, that only other members of the "
        "federation have. Filters and the cursor do not apply to them.",
    )


class FallbackParameters(ListParameters):
    is_about_items = True

    fallback = serializers.BooleanField(
        default=True,
        help_text="Whether other items fill the list once this route has no more. Their source is "
        "`fallback`.",
    )


class SimilarParameters(FallbackParameters):
    item_id = KindField()

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return {"item_ids": [attrs.pop("item_id")]} | attrs


class BoughtTogetherParameters(FallbackParameters):
    item_id = _many(kinds.ID, 100, "One item, or those in a cart.", source="item_ids", min_length=1)


class BuyAgainParameters(ListParameters):
    user_id = KindField()
    include_seen = serializers.BooleanField(default=True)


class TrendingParameters(ListParameters):
    days = serializers.IntegerField(min_value=1, max_value=365, default=7)


class RerankParameters(ListParameters):
    item_ids = _many(kinds.ID, LONGEST_LIST, "Unknown and hidden ones are dropped.", required=True)
    n = serializers.IntegerField(min_value=1, max_value=LONGEST_LIST, default=LONGEST_LIST)
    include_seen = serializers.BooleanField(default=True)
    relevance = _many(kinds.NUMBER, LONGEST_LIST, "A search engine's score for each of `item_ids`.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs.get("relevance") and len(attrs["relevance"]) != len(attrs["item_ids"]):
            raise serializers.ValidationError({"relevance": "Give one for each of item_ids."})
        return super().validate(attrs)


class TopValuesParameters(ListParameters):
    not_taken = ("fields", "cursor", "variety", "include_seen")

    by = KindField(_ATTRIBUTE, help_text="An attribute such as `brand`, or `categories` or `tags`.")
    n = serializers.IntegerField(min_value=1, max_value=100, default=10)


class AudienceParameters(Parameters):
    item_id = KindField()
    n = serializers.IntegerField(min_value=1, max_value=10_000, default=100)
    include_seen = serializers.BooleanField(
        default=False, help_text="Whether to keep users who have feedback for the product."
    )


class PageParameters(Parameters):
    user_id = ListParameters._declared_fields["user_id"]
    recent = ListParameters._declared_fields["recent"]
    feature = ListParameters._declared_fields["feature"]
    rows = serializers.ListField(
        child=serializers.DictField(),
        min_length=1,
        max_length=MOST_ROWS,
        help_text="Each has a list's `route`, and that route's other parameters.",
    )


class EntrySerializer(serializers.Serializer[Any]):
    item_id = serializers.CharField()
    title = serializers.CharField(allow_blank=True)
    score = serializers.FloatField(help_text="Comparable only within one answer.")
    source = serializers.CharField(help_text="What did most to put it here.")  # type: ignore[assignment]
    reason = serializers.CharField()


class OfferSerializer(EntrySerializer):
    member = serializers.CharField(help_text="Whose item it is. The `item_id` is theirs.")
    shared_id = serializers.CharField(allow_blank=True)


class AnswerSerializer(serializers.Serializer[Any]):
    answer_id = serializers.UUIDField(help_text="Cite it in feedback to count a click.")
    items = EntrySerializer(many=True)
    elsewhere = OfferSerializer(many=True, required=False)
    social = serializers.ChoiceField([status.value for status in SocialStatus])
    variant = serializers.CharField(required=False, help_text="The user's, in an experiment.")
    next_cursor = serializers.UUIDField(allow_null=True)
    logged = serializers.BooleanField(
        required=False, help_text="False if it could not be. Then it has no next page or credit."
    )


class PageSerializer(serializers.Serializer[Any]):
    rows = AnswerSerializer(many=True)


class ValueSerializer(serializers.Serializer[Any]):
    value = serializers.JSONField(help_text="As it is stored: a text, a number or a flag.")
    score = serializers.FloatField()


class TopValuesSerializer(serializers.Serializer[Any]):
    values = ValueSerializer(many=True)


class ProspectSerializer(serializers.Serializer[Any]):
    user_id = serializers.CharField()
    score = serializers.FloatField()


class AudienceSerializer(serializers.Serializer[Any]):
    users = ProspectSerializer(many=True)
