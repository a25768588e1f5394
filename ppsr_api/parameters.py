"""Query parameters, checked by the same rules as the fields of records."""

from collections.abc import Mapping
from typing import Any

from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from rest_framework import serializers

from ppsr_records import kinds


class KindField(serializers.Field):
    def __init__(self, kind: kinds.Kind = kinds.ID, **options: Any) -> None:
        super().__init__(**options)
        self.kind = kind

    def get_value(self, dictionary: Mapping[str, Any]) -> Any:
        # DRF would read `type=` as absent, which would widen a DELETE.
        return dictionary.get(str(self.field_name), serializers.empty)

    def to_internal_value(self, data: Any) -> Any:
        try:
            return self.kind.parse(data)
        except kinds.BadValue as error:
            raise serializers.ValidationError(f"It {error}.") from None


class KindFieldSchema(OpenApiSerializerFieldExtension):
    target_class = KindField

    def map_serializer_field(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        return dict(self.target.kind.schema)


class Parameters(serializers.Serializer):
    """Refuses what it would otherwise ignore, because a misspelt filter gives a wrong answer."""

    @classmethod
    def read(cls, data: Any) -> dict[str, Any]:
        parameters = cls(data=data)
        parameters.is_valid(raise_exception=True)
        return parameters.validated_data

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        for name in self.initial_data:
            if name not in self.fields:
                known = ", ".join(map(str, self.fields))
                raise serializers.ValidationError({ascii(name[:100]): f"Not one of {known}."})
            is_single = not isinstance(self.fields[name], serializers.ListField)
            if is_single and len(getattr(self.initial_data, "getlist", lambda _: [])(name)) > 1:
                raise serializers.ValidationError({name: "Give it only once."})
        return attrs
