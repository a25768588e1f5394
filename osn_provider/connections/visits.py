"""What a browser holds while its member signs in, and for a short while afterwards."""

import base64
import json
import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from osn_provider.connections.attempt_models import REQUEST_LIFETIME
from osn_provider.connections.models import Visit
from osn_provider.mastodon import readings
from osn_provider.sign_in.identity import Identity
from ppsr_party.api import keys, sealing

LIFETIME = timedelta(minutes=20)
# Under way in one browser, whose requests must not grow without end.
MOST_SIGN_INS = 4
_SIGNING_IN, _VISIT = "signing_in", "member"
_TOKEN_LABEL = "token of a visit"


def _cookie(name: str) -> str:
    """The prefix keeps a neighbouring host, such as the network's own, from planting one."""
    return f"__Host-{name}" if settings.SESSION_COOKIE_SECURE else name


def _set_cookie(response: HttpResponse, name: str, value: str, lifetime: timedelta) -> None:
    is_secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(
        _cookie(name), value, lifetime, secure=is_secure, httponly=True, samesite="Lax"
    )


def _signing_in(state: str) -> str:
    """Each sign-in has a cookie of its own, since a member may have two tabs open."""
    return f"{_SIGNING_IN}_{keys.digest(state)[:8]}"


def keep_while_signing_in(
    request: HttpRequest, response: HttpResponse, kept: dict[str, dict[str, str]]
) -> None:
    """In a sealed cookie, so that a stranger's visit stores nothing here."""
    earlier = [name for name in request.COOKIES if name.startswith(_cookie(_SIGNING_IN))]
    if len(earlier) >= MOST_SIGN_INS:
        for name in earlier:
            response.delete_cookie(name)
    sealed = sealing.seal(json.dumps(kept).encode(), _SIGNING_IN)
    value = base64.urlsafe_b64encode(sealed).decode()
    signed = signing.TimestampSigner(salt=_SIGNING_IN).sign(value)
    _set_cookie(response, _signing_in(kept["flow"]["state"]), signed, REQUEST_LIFETIME)


def kept_while_signing_in(request: HttpRequest, state: str) -> dict[str, dict[str, str]] | None:
    """None if this browser has not begun that sign-in lately."""
    signed = request.COOKIES.get(_cookie(_signing_in(state)), "")
    try:
        value = signing.TimestampSigner(salt=_SIGNING_IN).unsign(signed, REQUEST_LIFETIME)
    except signing.BadSignature:
        return None
    return dict(json.loads(sealing.unseal(base64.urlsafe_b64decode(value), _SIGNING_IN)))


def stop_signing_in(response: HttpResponse, state: str) -> None:
    """So that its state is good only once."""
    response.delete_cookie(_cookie(_signing_in(state)))


def begin(response: HttpResponse, identity: Identity, request_uri: str) -> None:
    """`request_uri` names the attempt to connect that they signed in for, if there is one."""
    secret = secrets.token_urlsafe(32)
    Visit.objects.create(
        digest=keys.digest(secret),
        account_id=identity.account_id,
        name=identity.name,
        sealed_token=sealing.seal(identity.token.encode(), _TOKEN_LABEL),
        request_digest=keys.digest(request_uri),
        expires_at=timezone.now() + LIFETIME,
    )
    _set_cookie(response, _VISIT, secret, LIFETIME)


def _of_browser(request: HttpRequest) -> QuerySet[Visit]:
    return Visit.objects.filter(digest=keys.digest(request.COOKIES.get(_cookie(_VISIT), "")))


def member(request: HttpRequest, request_uri: str | None = None) -> Identity | None:
    """Who has signed in from this browser. With `request_uri`, only if it was for that attempt."""
    visits = _of_browser(request).filter(expires_at__gt=Now())
    if request_uri is not None:
        visits = visits.filter(request_digest=keys.digest(request_uri))
    visit = visits.first()
    return _identity(visit) if visit else None


def _identity(visit: Visit) -> Identity:
    token = sealing.unseal(visit.sealed_token, _TOKEN_LABEL).decode()
    return Identity(visit.account_id, visit.name, token)


def end(request: HttpRequest) -> None:
    """Signs this browser out."""
    _end(_of_browser(request))


def forget(account_ids: Iterable[str]) -> None:
    """Signs these accounts out everywhere."""
    _end(Visit.objects.filter(account_id__in=account_ids))


def prune() -> None:
    """Ends the visits that have expired."""
    _end(Visit.objects.filter(expires_at__lte=Now()))


def expire_all(**_: object) -> None:
    """For a restore, which may bring back a visit that has signed out since."""
    Visit.objects.update(expires_at=Now())


@transaction.atomic
def _end(visits: QuerySet[Visit]) -> None:
    for visit in visits.order_by("pk").select_for_update():
        identity = _identity(visit)
        visit.delete()
        # Mastodon may have given the same token to a later visit, which is about to connect.
        others = map(_identity, Visit.objects.filter(account_id=visit.account_id))
        if identity.token and identity.token not in {each.token for each in others}:
            readings.discard(identity.account_id, identity.token)
