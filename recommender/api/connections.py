"""The routes with which a shop's server, or its page, connects its users' social accounts."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import CharField, RegexField

from ppsr.exchange.messages import LONGEST_ADDRESS
from ppsr_party.api.models import Scope
from ppsr_party.api.problems import Problem
from ppsr_party.api.requests import Parameters, read_json
from ppsr_party.api.schema import TEXT, object_of
from ppsr_party.console import funnel
from recommender.api.users import UserParameters
from recommender.browser import allowances
from recommender.browser.views import OpenToPages, writer_of
from recommender.connections import flow
from recommender.connections.models import Outcome

LARGEST_BODY = 2**16
# Of a page's allowance, so that no address can use up what the provider allows the shop.
ROWS_FOR_AN_ATTEMPT = 50


class StartParameters(UserParameters):
    return_to = RegexField(
        r"^[!-~]+$",
        error_messages={"invalid": "It must be an address in ASCII, without spaces."},
        max_length=LONGEST_ADDRESS,
        help_text="Your page that finishes. The provider must have exactly this address on record.",
    )


class FinishParameters(UserParameters):
    state = CharField(help_text="This and the rest are the query that the browser came back with.")
    code = CharField(required=False, help_text="If the user agreed.")
    error = CharField(required=False, help_text="If they did not, or could not.")
    error_description = CharField(required=False, allow_blank=True, help_text="It is ignored.")
    iss = CharField(required=False, help_text="It is checked if it is given.")


class ConnectingView(OpenToPages):
    def with_own_user(self, given: Any) -> Any:
        if self.is_from_page:
            writer_of(self.request)
        return super().with_own_user(given)


class StartView(ConnectingView):
    @extend_schema(
        "start_connection",
        request=StartParameters,
        responses={200: object_of({"url": TEXT})},
        summary="Get the address at which a user can agree to connect",
        tags=["connections"],
    )
    def post(self, request: Request) -> Response:
        """Send the user's browser to `url`. It comes back to `return_to`."""
        Parameters.read(request.query_params)
        given = StartParameters.read(self.with_own_user(read_json(request, LARGEST_BODY)))
        if self.is_from_page:
            allowances.spend_rows(request, ROWS_FOR_AN_ATTEMPT)
        try:
            return Response({"url": flow.start(given["user_id"], given["return_to"])})
        except Problem as problem:
            funnel.count_refusal(problem.code)
            raise


class FinishView(ConnectingView):
    @extend_schema(
        "finish_connection",
        request=FinishParameters,
        responses={200: object_of({"outcome": TEXT | {"enum": Outcome.values}})},
        summary="Link the user who has come back from the provider",
        tags=["connections"],
    )
    def post(self, request: Request) -> Response:
        """Take `user_id` from your own session, and never from the address."""
        Parameters.read(request.query_params)
        given = FinishParameters.read(self.with_own_user(read_json(request, LARGEST_BODY)))
        if ("code" in given) == ("error" in given):
            raise Problem(400, "bad_parameters", "Give either `code` or `error`.")
        user_id = given.pop("user_id")
        given.pop("error_description", None)
        return Response({"outcome": flow.finish(user_id, flow.Callback(**given))})


class ConnectionView(ConnectingView):
    @property
    def scopes(self) -> list[Scope]:
        """The key that connects a user may also ask whether they are."""
        is_reading = self.request.method in ("GET", "HEAD")
        return [Scope.READ, Scope.WRITE] if is_reading else [Scope.WRITE]

    @extend_schema(
        "read_connection",
        [UserParameters],
        responses={200: object_of({"connected": {"type": "boolean"}})},
        summary="Whether a user's social account is connected",
        tags=["connections"],
    )
    def get(self, request: Request) -> Response:
        user_id = UserParameters.read(self.with_own_user(request.query_params))["user_id"]
        return Response({"connected": flow.is_connected(user_id)})

    @extend_schema(
        "end_connection",
        [UserParameters],
        responses={204: None},
        summary="End a user's link at both parties",
        tags=["connections"],
    )
    def delete(self, request: Request) -> Response:
        """Sending it again, or for an unknown user, is harmless."""
        flow.disconnect(UserParameters.read(self.with_own_user(request.query_params))["user_id"])
        return Response(status=204)
