"""Authlib's authorisation server, fitted to partners and attempts. It stores nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

from authlib.oauth2 import rfc6749
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oauth2.rfc9207 import IssuerParameter
from django.db.models.functions import Now

from osn_provider.connections.attempt_models import Attempt
from osn_provider.connections.models import ConsentPage
from ppsr.exchange.messages import Redemption
from ppsr_party.api.keys import digest

# Authlib wants a user for every check. Who they are plays no part in any.
_MEMBER = "member"


@dataclass
class _Client(rfc6749.ClientMixin):
    page: ConsentPage

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        # RFC 9700 §2.1: character for character.
        return redirect_uri in self.page.return_addresses

    def get_allowed_scope(self, scope: str | None) -> str:
        return ""

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type == "authorization_code"


@dataclass
class _Code(rfc6749.AuthorizationCodeMixin):
    attempt: Attempt
    code_challenge: str
    code_challenge_method = "S256"

    def get_redirect_uri(self) -> str:
        return self.attempt.return_to


class _Request(rfc6749.OAuth2Request[_Client, str]):
    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


class _Grant(rfc6749.AuthorizationCodeGrant[_Client, str, _Code]):
    server: "Server"

    def authenticate_token_endpoint_client(self) -> _Client:
        # The route has checked the partner's credential.
        return self.server.client

    def generate_authorization_code(self) -> str:
        return self.server.code

    def save_authorization_code(self, code: str, request: object) -> None:
        """The caller made the code, and stores it."""

    def query_authorization_code(self, code: str, client: _Client) -> _Code | None:
        live = Attempt.objects.filter(partner=client.page.partner_id, expires_at__gt=Now())
        attempt = live.select_for_update().filter(code_digest=digest(code)).first()
        return _Code(attempt, attempt.code_challenge) if attempt else None


class _RequiredChallenge(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]

    def is_code_challenge_required(self, request: object) -> bool:
        return True


@dataclass
class _Issuer(IssuerParameter):
    url: str

    def get_issuer(self) -> str:
        return self.url


class Server(rfc6749.AuthorizationServer[_Client, str, str]):
    """For one request about one partner. Its checks raise Authlib's `OAuth2Error`."""

    def __init__(self, page: ConsentPage, issuer: str) -> None:
        super().__init__()
        self.client = _Client(page)
        self.client_id = str(page.partner_id)
        self.issuer = issuer
        self.code = ""
        self.register_grant(_Grant, [_RequiredChallenge()])
        self.register_extension(_Issuer(issuer))

    def check_request(self, attempt: Attempt) -> None:
        """Refuses an address that the partner has not registered."""
        self.get_consent_grant(self._authorization_request(attempt), _MEMBER)

    def address_with_code(self, attempt: Attempt, code: str) -> str:
        """Where the browser of a member who has agreed goes."""
        self.code = code
        request = self._authorization_request(attempt)
        grant = self.get_consent_grant(request, _MEMBER)
        return self.create_authorization_response(request, _MEMBER, grant)

    def address_with_error(self, attempt: Attempt, error: str) -> str:
        """Where the browser goes otherwise. `error` is a code of RFC 6749 §4.1.2.1."""
        request = self._authorization_request(attempt)
        grant = self.get_consent_grant(request, _MEMBER)
        refusal = rfc6749.OAuth2Error(error=error)
        return self.create_authorization_response(request, grant=grant, error=refusal)

    def check_redemption(self, message: Redemption) -> Attempt:
        """The code's attempt, locked, if the partner, the address and the verifier are its own."""
        request = self._request(
            grant_type="authorization_code",
            code=message.code,
            code_verifier=message.code_verifier,
            redirect_uri=message.redirect_uri,
        )
        self.get_token_grant(request).validate_token_request()
        code: _Code = request.authorization_code
        return code.attempt

    def _authorization_request(self, attempt: Attempt) -> _Request:
        return self._request(
            response_type="code",
            client_id=self.client_id,
            redirect_uri=attempt.return_to,
            state=attempt.state,
            code_challenge=attempt.code_challenge,
            code_challenge_method="S256",
        )

    def _request(self, **parameters: str) -> _Request:
        request = _Request("POST", self.issuer)
        request.payload = BasicOAuth2Payload(parameters)
        return request

    # What Authlib asks of a framework.

    def query_client(self, client_id: str) -> _Client:
        return self.client

    def create_oauth2_request(self, request: _Request) -> _Request:
        return request

    def handle_response(
        self, status: int | None, body: object, headers: list[tuple[str, str]]
    ) -> str:
        return dict(headers)["Location"]
