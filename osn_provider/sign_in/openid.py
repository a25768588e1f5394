"""Who has signed in at an OpenID Connect server."""

from typing import Any

from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import ClaimError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from osn_provider.sign_in import oauth
from osn_provider.sign_in.identity import Identity, SignInFailed, not_begun_here
from osn_provider.sign_in.models import SignInServer
from osn_provider.sign_in.oauth import Metadata, ServerFault, Tokens
from ppsr_party.records import kinds, limits

Claims = dict[str, Any]

# With any other, a token would need no signature, or one that others than the server can make.
ALGORITHMS = [
    *("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    *("ES256", "ES384", "ES512", "EdDSA", "Ed25519"),
]
CLOCK_SKEW_SECONDS = 60
# The scope under which a server releases each standard claim that could name an account.
SCOPE_OF_CLAIM = {"email": "email", "phone_number": "phone", "preferred_username": "profile"}
# Anyone can type another's address or number, so these count only once the server has checked them.
MUST_BE_VERIFIED = {"email": "email address", "phone_number": "phone number"}


def discover(server: SignInServer) -> Metadata:
    metadata = oauth.discover(server.url, "openid-configuration")
    if not metadata.jwks_uri:
        raise ServerFault("The server publishes no keys: its metadata has no jwks_uri.")
    return metadata


def scopes(server: SignInServer) -> list[str]:
    """Only what the claim needs, and what the operator has added."""
    asked = f"openid {SCOPE_OF_CLAIM.get(server.claim, '')} {server.scope}"
    return list(dict.fromkeys(asked.split()))


def keys(metadata: Metadata) -> KeySet:
    """They are read for each sign-in, so that a new key works and an old one ends at once."""
    published: Any = oauth.parse(oauth.get(metadata.jwks_uri), Claims, metadata.jwks_uri)
    try:
        return KeySet.import_key_set(published)
    except (JoseError, KeyError, TypeError, ValueError):
        raise ServerFault(f"{metadata.jwks_uri} holds no keys that can be used.") from None


def identify(server: SignInServer, metadata: Metadata, tokens: Tokens, nonce: str) -> Identity:
    """The access token is not kept."""
    claims = _verified_claims(server, metadata, tokens, nonce)
    if server.claim not in claims and metadata.userinfo_endpoint:
        try:
            claims = _user_info(metadata, tokens, claims["sub"])
        except ServerFault as fault:
            raise type(fault)(f"The ID token has no claim {server.claim}. {fault}") from None
    account_id = _account_id(server, claims)
    return Identity(account_id, _name(claims) or account_id)


def _verified_claims(
    server: SignInServer, metadata: Metadata, tokens: Tokens, nonce: str
) -> Claims:
    """The checks of OpenID Connect Core, section 3.1.3.7."""
    if not tokens.id_token:
        raise ServerFault("The server sent no ID token. Allow this client the scope openid.")
    registry = JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
    try:
        token = jwt.decode(tokens.id_token, keys(metadata), registry=registry)
    except (JoseError, ValueError):
        raise ServerFault(
            "An ID token was not signed with one of the public keys that the server publishes."
        ) from None
    expected = {"client_id": server.client_id, "nonce": nonce, "access_token": tokens.access_token}
    claims = CodeIDToken(token.claims, token.header, {"iss": {"value": server.url}}, expected)
    try:
        claims.validate(leeway=CLOCK_SKEW_SECONDS)
    except ClaimError as error:
        # That is the code of another sign-in, which a visitor can bring.
        if error.claim == "nonce":
            raise not_begun_here() from None
        advice = " Check both machines' clocks." if error.claim in ("exp", "iat", "nbf") else ""
        raise ServerFault(f"An ID token's {error.claim} is missing or wrong.{advice}") from None
    return token.claims


def _user_info(metadata: Metadata, tokens: Tokens, subject: str) -> Claims:
    """Many servers leave all but the required claims out of the ID token."""
    url = metadata.userinfo_endpoint
    claims = oauth.parse(oauth.get(url, tokens.access_token), Claims, url)
    if claims.get("sub") != subject:
        raise ServerFault(f"{url} describes another member than the ID token does.")
    return claims


def _account_id(server: SignInServer, claims: Claims) -> str:
    value = _required(claims, server.claim)
    contact = MUST_BE_VERIFIED.get(server.claim)
    if contact and _required(claims, f"{server.claim}_verified") not in (True, "true"):
        raise SignInFailed("access_denied", f"Confirm your {contact} at {server.name} first.")
    try:
        account_id = kinds.parse_id(value)
    except kinds.BadValue as error:
        raise ServerFault(f"A member's claim {server.claim} {error}.") from None
    # Or "ada " would be given the account of "ada".
    if account_id != str(value):
        raise ServerFault(f"A member's claim {server.claim} starts or ends with a space.")
    return account_id


def _required(claims: Claims, name: str) -> object:
    if name not in claims:
        raise ServerFault(
            f"The server did not send the claim {name}. Let it release that to this client, "
            "or add the scope that does."
        )
    return claims[name]


def _name(claims: Claims) -> str:
    name = claims.get("preferred_username") or claims.get("name")
    return name[: limits.NAME_CHARACTERS] if isinstance(name, str) and name.isprintable() else ""
