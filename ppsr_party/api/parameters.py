"""Query parameters, checked by the same rules as the fields of records."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from django.utils.datastructures import MultiValueDict
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from rest_framework import serializers

from ppsr_party.api.problems import Problem
from ppsr_party.records import kinds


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
        if not isinstance(data, Mapping):
            raise Problem(400, "bad_json", "The body must be a JSON object.")
        reader = cls._reader()
        for name in data:
            if name not in reader.fields:
                known = ", ".join(map(str, reader.fields))
                advice = f"Not one of {known}." if known else "This takes no parameters."
                raise serializers.ValidationError({ascii(name[:100])[1:-1]: advice})
            is_single = not isinstance(reader.fields[name], serializers.ListField)
            if is_single and isinstance(data, MultiValueDict) and len(data.getlist(name)) > 1:
                raise serializers.ValidationError({name: "Give it only once."})
        return reader.run_validation(data)

    @classmethod
    @cache
    def _reader(cls) -> "Parameters":
        """Shared, because a new serializer copies every field, and validating keeps no state."""
        return cls()
