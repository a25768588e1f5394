"""What each list route takes, and what all of them answer."""

from typing import Any

from rest_framework import serializers

from ppsr_party.api.requests import KindField, Parameters
from ppsr_party.records import kinds
from recommender.serving.conditions import Condition
from recommender.serving.visitors import SocialStatus

LONGEST_LIST = 1000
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


_FEATURE = kinds.Kind(_parse_feature, {"type": "string", "pattern": "^[^=]+=.+$"})
_FIELD = kinds.Kind(_parse_field, {"type": "string", "minLength": 1})
_CONDITION = kinds.Kind(Condition.parse, {"type": "string", "pattern": "^[^=!<>]+[=!<>].+$"})


def _many(kind: kinds.Kind, longest: int, help_text: str, **options: Any) -> serializers.ListField:
    return serializers.ListField(
        child=KindField(kind), max_length=longest, help_text=help_text, **options or {"default": ()}
    )


class ListParameters(Parameters):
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
        "Conditions such as `price<=20` or `released<=now`, with `=`, `!=`, `<`, `<=`, `>` or "
        "`>=`. All must hold, "
        "except that one of several `=` on the same attribute is enough.",
    )
    exclude = _many(kinds.ID, LONGEST_LIST, "Items to leave out.")
    include_seen = serializers.BooleanField(
        default=False,
        help_text="Whether to keep items that are recent or have the user's feedback. They rank by "
        "how likely they are to be wanted again.",
    )
    scenario = KindField(required=False, help_text="The place in the app, whose rules apply.")
    fields_ = _many(_FIELD, 100, "Attributes to add to each item, such as `price`.")
    cursor = KindField(kinds.UUID_KIND, required=False, help_text="The last page's `next_cursor`.")

    def get_fields(self) -> dict[str, Any]:
        # A serializer has an attribute `fields` of its own.
        fields = super().get_fields()
        fields["fields"] = fields.pop("fields_")
        return fields


class RecommendationParameters(ListParameters):
    elsewhere = serializers.IntegerField(
        min_value=0,
        max_value=100,
        default=0,
        help_text="How many items to add, in a list of their own, that only other members of the "
        "federation have. Filters and the cursor do not apply to them.",
    )


class FallbackParameters(ListParameters):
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
