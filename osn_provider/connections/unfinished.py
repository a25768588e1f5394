"""Ending the attempts that were never redeemed."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now

from osn_provider.connections.attempt_models import Attempt
from osn_provider.mastodon import readings
from osn_provider.models import Link


def forget(account_ids: Iterable[str]) -> None:
    """The codes that these members were given stop working."""
    delete(Attempt.objects.filter(account_id__in=account_ids, stage=Attempt.Stage.AGREED))


def forget_renewals(links: QuerySet[Link]) -> None:
    """For links that are being withdrawn. No code that was given before brings one back."""
    renewed = links.filter(partner=OuterRef("partner"), account__external_id=OuterRef("account_id"))
    delete(Attempt.objects.filter(Exists(renewed)))


def prune() -> None:
    """Deletes the attempts that nobody finished in time."""
    delete(Attempt.objects.filter(expires_at__lte=Now()))


def expire_all(**_: object) -> None:
    """For a restore, which may bring back a code that has been used since."""
    Attempt.objects.update(expires_at=Now())


@transaction.atomic
def delete(attempts: QuerySet[Attempt]) -> None:
    """Deletes those of them that have not been redeemed, and gives up their tokens."""
    # The lock waits for a redemption that is under way.
    locked = list(attempts.filter(link=None).order_by("pk").select_for_update(of=["self"]))
    for attempt in locked:
        discard_token(attempt)
    Attempt.objects.filter(pk__in=[attempt.pk for attempt in locked]).delete()


def discard_token(attempt: Attempt) -> None:
    """Has its Mastodon token revoked, if it holds one."""
    if token := attempt.token:
        readings.discard(attempt.account_id, token)
