"""The routes that give a page a token, and that join a guest to the user who has signed in."""

from datetime import timedelta

from django.conf import settings
from drf_spectacular.utils import OpenApiExample, extend_schema
from rest_framework.exceptions import PermissionDenied, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import CharField

from ppsr_party.api import tokens
from ppsr_party.api.models import ApiKey, Scope
from ppsr_party.api.problems import Problem
from ppsr_party.api.requests import KindField, Parameters, read_json
from ppsr_party.api.schema import COUNT, TEXT, object_of
from ppsr_party.api.tokens import PageCaller
from recommender.api.users import merge_or_refuse
from recommender.browser import allowances, guests
from recommender.browser.views import OpenToPages, writer_of

LARGEST_BODY = 2**16


class TokenParameters(Parameters):
    user_id = KindField(required=False, help_text="With a server's key: who has signed in.")


class TokensView(OpenToPages):
    scopes = (Scope.RECOMMEND, Scope.READ, Scope.WRITE)

    @extend_schema(
        "issue_token",
        request=TokenParameters,
        responses={200: object_of({"token": TEXT, "user_id": TEXT})},
        summary="Get a token with which a page acts as one user",
        examples=[OpenApiExample("Signed in", {"user_id": "reader-002"}, request_only=True)],
        tags=["users"],
    )
    def post(self, request: Request) -> Response:
        """A browser's key gets one for a new guest, and a server's key for the user it names."""
        Parameters.read(request.query_params)
        given = TokenParameters.read(read_json(request, LARGEST_BODY, if_empty={}))
        caller, config = request.auth, settings.PPSR_BROWSER
        if isinstance(caller, ApiKey):
            if "user_id" not in given:
                raise ValidationError({"user_id": "A server's key must say whom the token is for."})
            user_id = given["user_id"]
            token = tokens.issue(caller, user_id, timedelta(minutes=config.token_minutes))
        elif isinstance(caller, PageCaller) and caller.user_id is None and not given:
            user_id = guests.new_id(has_say=allowances.spend_guest(request))
            token = tokens.issue(caller.key, user_id, timedelta(days=config.guest_days))
        else:
            raise PermissionDenied("A page can get only a new guest's token, with a browser's key.")
        return Response({"token": token, "user_id": user_id}, headers={"Cache-Control": "no-store"})


class GuestParameters(Parameters):
    guest = CharField(help_text="The guest's token.")


class MergeGuestView(OpenToPages):
    @extend_schema(
        "merge_guest",
        request=GuestParameters,
        responses={200: object_of({"moved": COUNT})},
        summary="Move a guest's history to the user whose token is sent",
        tags=["users"],
    )
    def post(self, request: Request) -> Response:
        """For a page that holds both tokens. A server calls `users/merge`."""
        Parameters.read(request.query_params)
        if not (isinstance(request.auth, PageCaller) and request.auth.is_signed_in):
            raise PermissionDenied("This needs the token of a user who has signed in.")
        guest = tokens.read(GuestParameters.read(read_json(request, LARGEST_BODY))["guest"])
        if guest is None or guest.user_id is None or guest.is_signed_in:
            raise Problem(400, "bad_guest", "That is not a guest's token, or it has expired.")
        return merge_or_refuse(guest.user_id, writer_of(request))
