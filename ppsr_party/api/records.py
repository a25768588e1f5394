"""One route for each table: POST writes, GET lists, DELETE erases."""

from typing import Any, cast

from django.urls import URLPattern, path
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import IntegerField
from rest_framework.views import APIView

from ppsr_party.api.lanes import Lane
from ppsr_party.api.problems import Problem
from ppsr_party.api.requests import KindField, Parameters, read_json
from ppsr_party.api.schema import COUNT, Schema, object_of, record_schema
from ppsr_party.console import counts
from ppsr_party.records import store
from ppsr_party.records.faults import BadRecords
from ppsr_party.records.queries import giving_way
from ppsr_party.records.tables import Table

LARGEST_BODY_BYTES = 32 * 2**20
LARGEST_BATCH = 10_000
LARGEST_PAGE = 1000
_CURSOR_HELP = "The last page's `next_cursor`."


class RecordsView(APIView):
    """Subclasses may narrow the table by `scoping` parameters, or add to writing and deleting."""

    # `records_route` sets these two.
    table = cast(Table, None)
    lane = Lane.OTHER
    scoping: type[Parameters] = Parameters

    def parameters(self, method: str) -> Parameters:
        reader = self.scoping()
        for field in self.table.fields:
            if method == "GET" and (field.key or field.refers_to):
                reader.fields[field.name] = KindField(field.kind, required=False)
            elif method == "DELETE" and field.key:
                reader.fields[field.name] = KindField(field.kind, required=field.is_required)
        if method == "GET":
            reader.fields["n"] = IntegerField(min_value=1, max_value=LARGEST_PAGE, default=100)
            reader.fields["cursor"] = IntegerField(
                min_value=0, max_value=2**63 - 1, default=0, help_text=_CURSOR_HELP
            )
        return reader

    def read_query(self, request: Request) -> dict[str, Any]:
        """Of a GET or a DELETE. A misspelt choice is refused, as it would match nothing."""
        parameters = self.parameters("DELETE" if request.method == "DELETE" else "GET").check(
            request.query_params
        )
        for key in self.table.keys:
            value = parameters.get(key.name)
            if value and key.choices and value not in key.choices.built_in:
                declared = key.choices.declared()
                if value not in declared:
                    raise ValidationError({key.name: f"It {key.choices.refusal(value, declared)}."})
        return parameters

    def scoped(self, parameters: dict[str, Any]) -> Table:
        """Takes the scoping parameters out of `parameters`."""
        return self.table

    def largest_batch(self) -> tuple[int, int]:
        """In rows and in bytes."""
        return LARGEST_BATCH, LARGEST_BODY_BYTES

    def write(self, table: Table, records: list[Any]) -> store.Outcome:
        return store.write_posted(table, records)

    def erase(self, table: Table, keys: dict[str, Any]) -> None:
        store.delete(table, table.matching(keys))

    def post(self, request: Request) -> Response:
        """Fields left out keep their value. A bad row means that nothing is stored."""
        try:
            return self._store(request)
        except (BadRecords, Problem) as refusal:
            reason = f"{self.table.name}: {self._in_brief(refusal)}"
            counts.add(counts.Kind.BATCH, str(request.auth), {reason: 1})
            raise

    def _in_brief(self, refusal: BadRecords | Problem) -> str:
        """Without the client's own text, which may name a person."""
        if isinstance(refusal, Problem):
            return refusal.code.replace("_", " ")
        field = refusal.faults[0].field
        return f"a bad {field}" if field in self.table.by_name else "a bad row"

    def _store(self, request: Request) -> Response:
        table = self.scoped(self.scoping.read(request.query_params))
        most_rows, most_bytes = self.largest_batch()
        records = read_json(request, most_bytes)
        if not isinstance(records, list):
            raise Problem(400, "bad_json", "The body must be a JSON array of objects.")
        if len(records) > most_rows:
            raise Problem(413, "too_large", f"A batch may have at most {most_rows:,} rows.")
        outcome = self.write(table, records)
        return Response(
            {"received": outcome.received, "created": outcome.created, "updated": outcome.updated}
        )

    def get(self, request: Request) -> Response:
        """Oldest first. Give the ids to read one record."""
        parameters = self.read_query(request)
        table = self.scoped(parameters)
        size, cursor = parameters.pop("n"), parameters.pop("cursor")
        rows = table.page(table.matching(parameters).filter(pk__gt=cursor), size + 1)
        next_cursor = rows[size - 1][0] if len(rows) > size else None
        return Response({"results": [row[1] for row in rows[:size]], "next_cursor": next_cursor})

    def delete(self, request: Request) -> Response:
        """Whatever refers to the record goes too. Deleting twice is harmless."""
        parameters = self.read_query(request)
        table = self.scoped(parameters)
        giving_way(lambda: self.erase(table, parameters))
        return Response(status=204)


def records_route(
    table: Table, view: type[RecordsView] = RecordsView, lane: Lane = Lane.OTHER
) -> URLPattern:
    return path(table.name, view.as_view(table=table, lane=lane, schema=RecordsSchema()))


class RecordsSchema(Schema):
    """Describes a route from its view's table."""

    @property
    def route(self) -> RecordsView:
        return cast(RecordsView, self.view)

    def get_operation_id(self) -> str:
        verb = {"POST": "write", "GET": "list", "DELETE": "delete"}[self.method]
        return f"{verb}_{self.route.table.name.replace('-', '_')}"

    def get_summary(self) -> str:
        verb = {"POST": "Create or update", "GET": "Read or list", "DELETE": "Delete"}[self.method]
        return f"{verb} {self.route.table.name}"

    def get_override_parameters(self) -> list[Any]:
        parameters = self.route.parameters(self.method)
        return [parameters] if parameters.fields else []

    def get_request_serializer(self) -> Any:
        return {"application/json": self._records()}

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        """Without an example, the page would make one up from the fields' types."""
        operation = super().get_operation(*args, **kwargs)
        if self.method == "POST":
            example = {"summary": "A batch", "value": [self.route.table.example]}
            operation["requestBody"]["content"]["application/json"]["examples"] = {"batch": example}
        return operation

    def get_response_serializers(self) -> Any:
        page = object_of({"results": self._records(), "next_cursor": {"type": ["integer", "null"]}})
        counts = object_of({"received": COUNT, "created": COUNT, "updated": COUNT})
        return {"POST": {200: counts}, "GET": {200: page}, "DELETE": {204: None}}[self.method]

    def _records(self) -> dict[str, object]:
        record = record_schema(self.route.table)
        return {"type": "array", "items": record, "maxItems": LARGEST_BATCH}
