"""Starting and finishing a connection, and ending it."""

import re
import secrets
import time
from dataclasses import dataclass, field
from datetime import timedelta

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from django.core.exceptions import ValidationError
from django.db.models.functions import Now
from django.utils import timezone

from ppsr.exchange import messages
from ppsr.exchange.terms import ExchangeError
from ppsr_party.api import sealing
from ppsr_party.api.addresses import secure_url
from ppsr_party.api.keys import digest
from ppsr_party.api.problems import Problem
from ppsr_party.console import funnel
from ppsr_party.privacy import audit_log
from ppsr_party.records import queries, store
from recommender import users
from recommender.connections import attempts, back_channel, endings
from recommender.connections.models import ConnectionAttempt, Outcome, UnsettledRedemption
from recommender.exchange import first_lists
from recommender.models import User
from recommender.tables import USERS

# Within an attempt's lifetime, so that one user cannot use up what the provider allows the shop.
MOST_ATTEMPTS_PER_USER = 30
# A redemption that has not linked its user by then belongs to a process that has died.
LOST_AFTER = timedelta(minutes=1)

_VERIFIER_LABEL = "code verifier"
_REFUSED = "refused"


@dataclass(frozen=True)
class Callback:
    """The query that the browser came back with. It has either a `code` or an `error`."""

    state: str = field(repr=False)
    code: str = field(default="", repr=False)
    error: str = ""
    iss: str | None = None

    @property
    def digest(self) -> str:
        """Tells the same callback, sent again, from another with its state."""
        return digest(repr((self.state, self.code, self.error, self.iss)))


def start(user_id: str, return_to: str) -> str:
    """The address of the provider's consent page. The provider is told nothing of the user."""
    recent = ConnectionAttempt.objects.filter(created_at__gt=Now() - attempts.LIFETIME)
    if recent.filter(user_id=user_id).count() >= MOST_ATTEMPTS_PER_USER:
        raise Problem(429, "too_many_attempts", "This user has tried too often. Try again later.")
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    attempt = ConnectionAttempt(
        user_id=user_id,
        state_digest=digest(state),
        sealed_verifier=sealing.seal(verifier.encode(), _VERIFIER_LABEL),
        return_to=return_to,
    )
    request = messages.PushedRequest(
        version=2,
        redirect_uri=return_to,
        state=state,
        code_challenge=create_s256_code_challenge(verifier),
    )
    with back_channel.thread_to_wait_in(), back_channel.calling() as client:
        invitation = client.push_request(attempt.reference, request)
        _check_address(invitation.consent_url)
        # An old link must end before its member signs in again, or it would take their new token.
        endings.report(client)
    attempt.provider_url, attempt.issuer = client.provider.url, invitation.issuer
    attempt.save(force_insert=True)
    funnel.count_start()
    return invitation.consent_url


def _check_address(consent_url: str) -> None:
    """The shop will send a browser there unseen."""
    try:
        secure_url(consent_url)
    except ValidationError:
        raise ExchangeError("The provider's consent page is not at an https address.") from None


def finish(user_id: str, callback: Callback) -> Outcome:
    """Links the user if their callback passes every check. Sent again, it gets the same answer.

    1. The state is that of an attempt here, which has not expired.
    2. This is the user who started it.
    3. `iss`, if the shop passes it on, is the provider that it was started at.
    4. The state has not been used.
    5. The provider accepts the code, with this attempt's verifier.

    An attempt that fails one of the later checks is over, as its code may be in the wrong hands.
    """
    attempt = ConnectionAttempt.objects.filter(state_digest=digest(callback.state)).first()
    if attempt is None:
        raise _unknown_state()
    if attempt.created_at < timezone.now() - attempts.LIFETIME:
        raise Problem(400, "expired_state", "That attempt to connect has expired. Start again.")
    if attempt.user_id != user_id:
        _use_state(attempt, callback, _REFUSED)
        raise Problem(403, "wrong_user", "Another user started that attempt to connect.")
    if callback.iss not in (None, attempt.issuer):
        _use_state(attempt, callback, _REFUSED)
        raise Problem(400, "wrong_issuer", "`iss` is not the provider that the user was sent to.")
    with back_channel.thread_to_wait_in():
        if not _use_state(attempt, callback):
            return _earlier_outcome(attempt, callback)
        if callback.code:
            return _connect(attempt, callback.code)
    if callback.error != "access_denied":
        return _end(attempt, Outcome.UNAVAILABLE)
    funnel.count(funnel.DECLINED)
    return _end(attempt, Outcome.DECLINED)


def _use_state(attempt: ConnectionAttempt, callback: Callback, outcome: str = "") -> bool:
    """True for only one request. That one keeps the verifier in memory, and nobody else has it."""
    unused = ConnectionAttempt.objects.filter(pk=attempt.pk, callback_digest="")
    no_verifier = sealing.seal(b"", _VERIFIER_LABEL)
    return bool(
        unused.update(callback_digest=callback.digest, outcome=outcome, sealed_verifier=no_verifier)
    )


def _earlier_outcome(attempt: ConnectionAttempt, callback: Callback) -> Outcome:
    """For a double click or a reload. It waits for the first request, if that is still at work."""
    same = ConnectionAttempt.objects.filter(pk=attempt.pk, callback_digest=callback.digest)
    deadline = time.monotonic() + back_channel.DEADLINE_SECONDS
    while same.filter(outcome="").exists():
        if time.monotonic() > deadline:
            return Outcome.UNAVAILABLE
        time.sleep(0.05)
    outcome = same.values_list("outcome", flat=True).first()
    has_ended_since = outcome == Outcome.CONNECTED and not is_connected(attempt.user_id)
    if outcome is None or outcome == _REFUSED or has_ended_since:
        raise Problem(400, "used_state", "That attempt to connect is over. Start again.")
    return Outcome(outcome)


def _connect(attempt: ConnectionAttempt, code: str) -> Outcome:
    UnsettledRedemption.objects.create(reference=attempt.pk, due_at=Now() + LOST_AFTER)
    try:
        social_id = _redeem(attempt, code)
        queries.giving_way(lambda: _link(attempt, social_id))
    except (Problem, queries.Busy) as error:
        UnsettledRedemption.objects.filter(pk=attempt.pk).update(due_at=Now())
        endings.report_soon()
        is_refusal = isinstance(error, Problem) and error.code in ("bad_code", "unknown_state")
        if not is_refusal:
            return _end(attempt, Outcome.UNAVAILABLE)
        ConnectionAttempt.objects.filter(pk=attempt.pk).update(outcome=_REFUSED)
        raise
    return Outcome.CONNECTED


def _redeem(attempt: ConnectionAttempt, code: str) -> str:
    if not re.match(messages.SECRET_PATTERN, code):
        raise Problem(400, "bad_code", "That is not a code that a provider issued.")
    verifier = sealing.unseal(attempt.sealed_verifier, _VERIFIER_LABEL).decode()
    redemption = messages.Redemption(
        version=2, code=code, code_verifier=verifier, redirect_uri=attempt.return_to
    )
    with back_channel.calling() as client:
        if client.provider.url != attempt.provider_url:
            raise _unknown_state()
        # Otherwise the provider could answer with an id whose ending is still on its way.
        endings.report(client)
        return client.redeem(attempt.pk, redemption)


def _link(attempt: ConnectionAttempt, social_id: str) -> None:
    # Meanwhile its user may have been merged, or erased, or have disconnected.
    current = ConnectionAttempt.objects.select_for_update().filter(pk=attempt.pk).first()
    is_awaited, _ = UnsettledRedemption.objects.filter(pk=attempt.pk, due_at__gt=Now()).delete()
    if current is None or not is_awaited:
        raise _unknown_state()
    user = User.objects.filter(external_id=current.user_id)
    if user.exclude(social_id__in=["", social_id]).exists():
        # Their link to another social account ends.
        endings.report_soon()
    queries.lock(f"holder of {digest(social_id)}")
    # One person with two accounts at the shop. The link moves with its list, and spends no budget.
    former = User.objects.filter(social_id=social_id).exclude(external_id=current.user_id)
    records = [
        {"user_id": each.external_id, "social_id": ""} for each in former.select_for_update()
    ]
    users.sign_up([*records, {"user_id": current.user_id, "social_id": social_id}])
    audit_log.record(
        "connected", counterpart=attempt.provider_url, reference=attempt.pk, subject=user.get().pk
    )
    first_lists.expect(social_id)
    funnel.count(funnel.AGREED)
    funnel.count(funnel.CONNECTED)
    _end(attempt, Outcome.CONNECTED)


def _end(attempt: ConnectionAttempt, outcome: Outcome) -> Outcome:
    ConnectionAttempt.objects.filter(pk=attempt.pk).update(outcome=outcome)
    return outcome


def _unknown_state() -> Problem:
    return Problem(400, "unknown_state", "No attempt to connect has that state. Start again.")


def is_connected(user_id: str) -> bool:
    """Whether the user holds a link, however it was made."""
    return User.objects.filter(external_id=user_id).exclude(social_id="").exists()


def disconnect(user_id: str) -> None:
    """Ends the user's link, if they have one, and their attempts to make one."""
    queries.giving_way(lambda: _disconnect(user_id))


def _disconnect(user_id: str) -> None:
    attempts.forget([user_id])
    linked = User.objects.filter(external_id=user_id).exclude(social_id="")
    # The lock keeps the write from bringing back a user who is being erased.
    for user in linked.select_for_update(no_key=True):
        store.write_records(USERS, [{"user_id": user_id, "social_id": ""}])
        audit_log.record("disconnected", subject=user.pk)
        endings.report_soon()
