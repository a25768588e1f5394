"""Revokes the tokens that nobody needs any more."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from osn_provider.connections.attempt_models import Attempt
from osn_provider.connections.models import Visit
from osn_provider.mastodon import oauth, readings, tokens
from osn_provider.mastodon.failures import Failure
from osn_provider.mastodon.models import Revocation

PAUSE = timedelta(minutes=5)
# A token that could not be revoked in this time is deleted all the same.
GIVE_UP_AFTER = timedelta(days=7)


def due() -> QuerySet[Revocation]:
    return Revocation.objects.filter(due_at__lte=Now())


def revoke_due(most: int) -> int:
    """Returns how many it took up. It stops at the first failure."""
    taken = 0
    for revocation in due().order_by("due_at")[:most]:
        row = Revocation.objects.filter(pk=revocation.pk)
        if not due().filter(pk=revocation.pk).update(due_at=Now() + PAUSE):
            continue
        taken += 1
        token = tokens.unseal(revocation.sealed_token)
        # In this order, since a member who finishes connecting passes from the one to the other.
        if _is_connecting(token.account_id):
            continue
        try:
            if not readings.is_in_use(token.account_id, token.text):
                oauth.revoke(token)
        except Failure as failure:
            row.update(last_error=str(failure))
            break
        row.delete()
    return taken


def _is_connecting(account_id: str) -> bool:
    """Mastodon may have handed the same token to a sign-in that is about to end in a link."""
    signed_in_for = Visit.objects.filter(account_id=account_id).values("request_digest")
    unanswered = Q(stage=Attempt.Stage.ASKED, request_digest__in=signed_in_for)
    agreed = Q(stage=Attempt.Stage.AGREED, account_id=account_id)
    return Attempt.objects.filter(unanswered | agreed, expires_at__gt=Now()).exists()


def give_up() -> None:
    Revocation.objects.filter(created_at__lt=Now() - GIVE_UP_AFTER).delete()
