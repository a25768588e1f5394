"""The parts of the OpenAPI description that cannot be read off a serializer."""

from typing import Any

from drf_spectacular.extensions import (
    OpenApiAuthenticationExtension,
    OpenApiSerializerFieldExtension,
)
from drf_spectacular.openapi import AutoSchema

from ppsr_party.api.problems import CONTENT_TYPE
from ppsr_party.records.tables import Table

TEXT = {"type": "string"}
COUNT = {"type": "integer"}


def object_of(properties: dict[str, Any], *optional: str) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def record_schema(table: Table) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {f.name: f.kind.schema | {"description": f.help} for f in table.fields}
        | dict(table.listed),
        "required": [field.name for field in table.fields if field.is_required],
        "additionalProperties": bool(table.extras),
    }


_ERROR = object_of({"row": COUNT, "field": TEXT, "detail": TEXT}, "row")
_PROBLEM = object_of(
    {"type": TEXT, "title": TEXT, "status": COUNT, "code": TEXT, "detail": TEXT}
    | {"errors": {"type": "array", "items": _ERROR}},
    "errors",
)


class Schema(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        if operation := super().get_operation(*args, **kwargs):
            content = {CONTENT_TYPE: {"schema": _PROBLEM}}
            operation["responses"] |= {
                "4XX": {"description": "Refused. Nothing was changed.", "content": content},
                "503": {"description": "The database is unavailable.", "content": content},
            }
        return operation


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = "ppsr_party.api.requests.ApiKeyAuthentication"
    name = "apiKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, Any]:
        return {"type": "http", "scheme": "bearer"}


class KindFieldSchema(OpenApiSerializerFieldExtension):
    target_class = "ppsr_party.api.requests.KindField"

    def map_serializer_field(self, auto_schema: AutoSchema, direction: str) -> dict[str, Any]:
        return dict(self.target.kind.schema)
