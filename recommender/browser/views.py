"""The base of the routes that a page may call. Every other route refuses it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.request import Request
from rest_framework.views import APIView

from ppsr_party.api.tokens import PageCaller
from ppsr_party.privacy import removals
from ppsr_party.records import kinds
from recommender.browser import allowances
from recommender.models import User


class OpenToPages(APIView):
    # `HasScope` reads it.
    page_methods: tuple[str, ...] = ("GET", "HEAD", "POST", "DELETE")

    @property
    def is_from_page(self) -> bool:
        return isinstance(self.request.auth, PageCaller)

    def check_throttles(self, request: Request) -> None:
        # This comes first, so that one address cannot use up the limit of the shop's key.
        if self.is_from_page:
            allowances.spend_request(request)
        super().check_throttles(request)

    def with_own_user(self, given: Any) -> Any:
        """A request's parameters. A page's get its token's user, and may name no other."""
        caller = self.request.auth
        if not (isinstance(caller, PageCaller) and isinstance(given, Mapping)):
            return given
        if "user_id" in given and not is_same_id(given["user_id"], caller.user_id):
            raise PermissionDenied("A page can name only the user whose token it has.")
        if caller.user_id is None:
            return given
        own = given.copy()  # type: ignore[attr-defined]
        own["user_id"] = caller.user_id
        return own


def is_same_id(given: object, user_id: str | None) -> bool:
    try:
        return bool(kinds.ID.parse(given) == user_id)
    except kinds.BadValue:
        return False


def writer_of(request: Request) -> str:
    """The user whom a page is about to write for. A token cannot bring back one who has gone."""
    caller = request.auth
    assert isinstance(caller, PageCaller)
    if caller.user_id is None:
        raise PermissionDenied("This needs a token. Get a guest's with POST tokens.")
    issued_at = datetime.fromtimestamp(caller.issued_at, UTC)
    is_stored = User.objects.filter(external_id=caller.user_id).exists()
    if not is_stored and removals.happened_since("user", [caller.user_id], issued_at):
        raise AuthenticationFailed("That token's user has been merged or erased.")
    return caller.user_id
