"""One route for each table: POST writes, GET lists, DELETE erases."""

from typing import Any

from django.urls import URLPattern, path
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ppsr_party.api.bodies import read_json
from ppsr_party.api.parameters import KindField, Parameters
from ppsr_party.api.problems import Problem
from ppsr_party.api.schema import COUNT, object_of, record_schema
from ppsr_party.records import store
from ppsr_party.records.tables import Table

LARGEST_BODY_BYTES = 32 * 2**20
LARGEST_BATCH = 10_000
LARGEST_PAGE = 1000


class RecordsView(APIView):
    """Subclasses may narrow the table by `scoping` parameters, or add to writing and deleting."""

    table: Table
    scoping: type[Parameters] = Parameters
    listing: type[Parameters]
    deleting: type[Parameters]

    def scoped(self, parameters: dict[str, Any]) -> Table:
        """Takes the scoping parameters out of `parameters`."""
        return self.table

    def write(self, table: Table, records: list[Any]) -> store.Outcome:
        return store.write_records(table, records)

    def erase(self, table: Table, keys: dict[str, Any]) -> None:
        store.delete(table, table.matching(keys))

    def post(self, request: Request) -> Response:
        table = self.scoped(self.scoping.read(request.query_params))
        records = read_json(request, LARGEST_BODY_BYTES)
        if not isinstance(records, list):
            raise Problem(400, "bad_json", "The body must be a JSON array of objects.")
        if len(records) > LARGEST_BATCH:
            raise Problem(413, "too_large", f"A batch may have at most {LARGEST_BATCH:,} rows.")
        outcome = self.write(table, records)
        return Response(
            {"received": outcome.received, "created": outcome.created, "updated": outcome.updated}
        )

    def get(self, request: Request) -> Response:
        parameters = self.listing.read(request.query_params)
        table = self.scoped(parameters)
        size, cursor = parameters.pop("n"), parameters.pop("cursor")
        rows = list(table.select(table.matching(parameters).filter(pk__gt=cursor))[: size + 1])
        next_cursor = rows[size - 1][0] if len(rows) > size else None
        return Response({"results": list(table.records(rows[:size])), "next_cursor": next_cursor})

    def delete(self, request: Request) -> Response:
        parameters = self.deleting.read(request.query_params)
        self.erase(self.scoped(parameters), parameters)
        return Response(status=204)


def records_route(table: Table, view: type[RecordsView] = RecordsView) -> URLPattern:
    name = table.name.title()
    filters = [field for field in table.fields if field.key or field.refers_to]
    listing = {field.name: KindField(field.kind, required=False) for field in filters} | {
        "n": serializers.IntegerField(min_value=1, max_value=LARGEST_PAGE, default=100),
        "cursor": serializers.IntegerField(
            min_value=0, max_value=2**63 - 1, default=0, help_text="The last page's `next_cursor`."
        ),
    }
    deleting = {key.name: KindField(key.kind, required=key.is_required) for key in table.keys}
    members: dict[str, Any] = {
        "table": table,
        "listing": type(f"{name}Listing", (view.scoping,), listing),
        "deleting": type(f"{name}Deleting", (view.scoping,), deleting),
    }
    return path(table.name, _described(type(f"{name}View", (view,), members)).as_view())


def _described(view: Any) -> type[RecordsView]:
    name = view.table.name
    records = {"type": "array", "items": record_schema(view.table), "maxItems": LARGEST_BATCH}
    page = object_of({"results": records, "next_cursor": {"type": ["integer", "null"]}})
    return extend_schema_view(
        post=extend_schema(
            operation_id=f"write_{name}",
            summary=f"Create or update {name}",
            description="Fields left out keep their value. A bad row means that nothing is stored.",
            parameters=[view.scoping] if view.scoping().fields else [],
            request={"application/json": records},
            responses={200: object_of({"received": COUNT, "created": COUNT, "updated": COUNT})},
        ),
        get=extend_schema(
            operation_id=f"list_{name}",
            summary=f"Read or list {name}",
            description="Oldest first. Give the ids to read one record.",
            parameters=[view.listing],
            responses={200: page},
        ),
        delete=extend_schema(
            operation_id=f"delete_{name}",
            summary=f"Delete {name}",
            description="Whatever refers to the record goes too. Deleting twice is harmless.",
            parameters=[view.deleting],
            responses={204: None},
        ),
    )(view)
