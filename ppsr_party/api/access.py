"""Who is calling, and what they may do."""

from typing import Any

from django.contrib.auth.models import AnonymousUser
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from ppsr_party.api import credentials
from ppsr_party.api.models import ApiKey, Credential, Scope


class BearerAuthentication(BaseAuthentication):
    """Sets `request.auth` to the `holder` whose secret was sent."""

    holder: type[Credential]

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Credential]:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise AuthenticationFailed("Send the header `Authorization: Bearer KEY`.")
        if (found := credentials.find(self.holder, secret.strip())) is None:
            raise AuthenticationFailed("That key is unknown or has been revoked.")
        return AnonymousUser(), found

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ApiKeyAuthentication(BearerAuthentication):
    holder = ApiKey


class HasScope(BasePermission):
    """A view lists the `scopes` that open it, or else GET needs `read` and the rest `write`."""

    def has_permission(self, request: Request, view: Any) -> bool:
        by_method = Scope.READ if request.method in ("GET", "HEAD") else Scope.WRITE
        accepted = getattr(view, "scopes", [by_method])
        self.message = f"This needs a key with the scope {' or '.join(accepted)}."
        return isinstance(request.auth, ApiKey) and not set(request.auth.scopes).isdisjoint(
            accepted
        )
