"""An attempt to connect: the partner pushes it, the member answers it, the partner redeems it.

Nothing is linked until the last step, so an attempt that is given up leaves nothing behind.
"""

import secrets
from datetime import timedelta
from urllib.parse import urlencode
from uuid import UUID

from authlib.oauth2 import OAuth2Error
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from osn_provider import consent
from osn_provider.connections import oauth, unfinished
from osn_provider.connections.attempt_models import REQUEST_LIFETIME, Attempt, seal
from osn_provider.connections.models import Agreement, ConsentPage, Wording
from osn_provider.mastodon import readings
from osn_provider.models import Link, Partner
from osn_provider.sign_in import servers
from osn_provider.sign_in.identity import Identity
from osn_provider.sign_in.models import SignInServer
from ppsr.exchange import messages
from ppsr_party.api.keys import digest
from ppsr_party.api.problems import Problem
from ppsr_party.console import funnel
from ppsr_party.privacy import audit_log, keyring
from ppsr_party.privacy.models import Key

AUTHORIZE_PATH = "/connections/authorize"
CODE_LIFETIME = timedelta(minutes=5)
# For one partner, counting those that are neither redeemed nor expired.
MOST_OPEN = 50_000

_NOT_OPEN = "This request has expired, or has been answered. Go back to the shop and start again."


class Unusable(Exception):
    """The browser cannot be sent back to the shop. The message is for the member."""


def push(partner: Partner, reference: UUID, message: messages.PushedRequest) -> messages.Invitation:
    """Stores the partner's request. The browser then carries only a random name for it."""
    server = _server_for(partner)
    if not SignInServer.objects.filter(is_on=True).exists():
        raise Problem(422, "no_sign_in", "Its operator has turned signing in off.")
    request_uri = f"urn:ietf:params:oauth:request_uri:{secrets.token_urlsafe(32)}"
    attempt = Attempt(
        partner=partner,
        reference=reference,
        request_digest=digest(request_uri),
        return_to=message.redirect_uri,
        sealed_state=seal("state", message.state),
        sealed_token=seal("token", ""),
        code_challenge=message.code_challenge,
        expires_at=Now() + REQUEST_LIFETIME,
    )
    try:
        server.check_request(attempt)
    except OAuth2Error:
        detail = "That address is not one of those that this partner's users may return to."
        raise Problem(400, "unregistered_return_to", detail) from None
    if _open().filter(partner=partner).count() >= MOST_OPEN:
        raise Problem(429, "too_many_attempts", "Too many people are connecting at once.")
    attempt.save()
    funnel.count_start(partner.name)
    query = urlencode({"client_id": server.client_id, "request_uri": request_uri})
    return messages.Invitation(
        version=2,
        signer=bytes(keyring.current(Key.Purpose.IDENTITY).public),
        issuer=server.issuer,
        consent_url=f"{server.issuer}{AUTHORIZE_PATH}?{query}",
    )


def named(request_uri: str) -> Attempt | None:
    """The attempt with that name, also if it is over."""
    return Attempt.objects.filter(request_digest=digest(request_uri)).first()


def find(client_id: str, request_uri: str) -> Attempt:
    """The attempt that a browser names. Raises Unusable."""
    attempt = _open().filter(request_digest=digest(request_uri)).first()
    if attempt is None or _server_to_answer(attempt).client_id != client_id:
        raise Unusable(_NOT_OPEN)
    return attempt


@transaction.atomic
def agree(attempt: Attempt, identity: Identity, wording: Wording) -> str:
    """Returns the shop's address with a code. Raises Unusable.

    A second click gets a new code, and the first then no longer works.
    """
    attempt = _locked(attempt)
    is_anothers = attempt.account_id not in ("", identity.account_id)
    if is_anothers or attempt.stage == Attempt.Stage.REFUSED:
        raise Unusable(_NOT_OPEN)
    code = secrets.token_urlsafe(32)
    address = _server_to_answer(attempt).address_with_code(attempt, code)
    if attempt.token != identity.token:
        unfinished.discard_token(attempt)
    if attempt.stage == Attempt.Stage.ASKED:
        funnel.count(funnel.AGREED, attempt.partner.name)
    Attempt.objects.filter(pk=attempt.pk).update(
        stage=Attempt.Stage.AGREED,
        code_digest=digest(code),
        account_id=identity.account_id,
        sealed_token=seal("token", identity.token),
        wording=wording,
        agreed_at=Now(),
        expires_at=Now() + CODE_LIFETIME,
    )
    return address


@transaction.atomic
def refuse(attempt: Attempt, error: str) -> str:
    """Returns the shop's address with that error of RFC 6749. Raises Unusable.

    A member who declines is `access_denied`. Any code that they were given stops working.
    """
    attempt = _locked(attempt)
    address = _server_to_answer(attempt).address_with_error(attempt, error)
    if error == "access_denied" and attempt.stage != Attempt.Stage.REFUSED:
        funnel.count(funnel.DECLINED, attempt.partner.name)
    unfinished.discard_token(attempt)
    _clear_member(attempt, stage=Attempt.Stage.REFUSED, code_digest="")
    return address


def redeem(partner: Partner, message: messages.Redemption) -> Link:
    """Links the member who was given this code."""
    server = _server_for(partner)
    bad_code = Problem(400, "bad_code", "That code is wrong, has expired or has been used.")
    with transaction.atomic():
        try:
            attempt = server.check_redemption(message)
        except OAuth2Error:
            raise bad_code from None
        if attempt.stage == Attempt.Stage.AGREED:
            return _link(attempt)
    # RFC 9700 §4.2.4. The verifier was right, so someone who merely saw the code cannot do this.
    consent.withdraw(Link.objects.filter(attempt=attempt), "link ended as its code was used again")
    raise bad_code


def _link(attempt: Attempt) -> Link:
    partner = attempt.partner
    social_id = consent.grant(partner=partner, account_id=attempt.account_id, is_by_member=True)
    link = partner.link_set.select_for_update().get(social_id=social_id)
    agreed = {"wording": attempt.wording, "agreed_at": attempt.agreed_at}
    Agreement.objects.update_or_create(link=link, defaults=agreed)
    if token := attempt.token:
        readings.start(link.account, token)
    audit_log.record(
        "wording agreed to",
        counterpart=partner.name,
        reference=attempt.reference,
        subject=link.account_id,
        wording=attempt.wording_id,
    )
    funnel.count(funnel.CONNECTED, partner.name)
    Attempt.objects.filter(link=link).delete()
    _clear_member(attempt, stage=Attempt.Stage.REDEEMED, link=link, sealed_state=seal("state", ""))
    return link


def cancel(partner: Partner, reference: UUID) -> list[str]:
    """Its code no longer works. If it was redeemed, returns the digest of the link's id.

    The link stays, since only the partner knows whether one of its users holds it.
    """
    named = Attempt.objects.filter(partner=partner, reference=reference)
    unfinished.delete(named)
    links = Link.objects.filter(attempt__in=named)
    return [digest(social_id) for social_id in links.values_list("social_id", flat=True)]


def _open() -> QuerySet[Attempt]:
    return Attempt.objects.filter(link=None, expires_at__gt=Now())


def _locked(attempt: Attempt) -> Attempt:
    current = _open().select_for_update().filter(pk=attempt.pk).first()
    if current is None:
        raise Unusable(_NOT_OPEN)
    return current


def _server_for(partner: Partner) -> oauth.Server:
    sign_in = servers.current()
    if sign_in is None:
        raise Problem(422, "no_sign_in", "Its operator has not set up how members sign in.")
    page = ConsentPage.objects.filter(partner=partner).first()
    if page is None:
        detail = "Its operator has not set up a consent page for this partner."
        raise Problem(422, "no_consent_page", detail)
    return oauth.Server(page, sign_in.own_url)


def _server_to_answer(attempt: Attempt) -> oauth.Server:
    """Checks the request again, as the operator may have changed something since it was pushed."""
    closed = Unusable("This shop cannot be connected to at the moment.")
    if attempt.partner.revoked_at or attempt.partner.has_expired:
        raise closed
    try:
        server = _server_for(attempt.partner)
        server.check_request(attempt)
    except (Problem, OAuth2Error):
        raise closed from None
    return server


def _clear_member(attempt: Attempt, **changes: object) -> None:
    Attempt.objects.filter(pk=attempt.pk).update(
        account_id="", sealed_token=seal("token", ""), wording=None, agreed_at=None, **changes
    )
