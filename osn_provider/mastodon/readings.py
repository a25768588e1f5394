"""Starting and ending a member's reading, and asking how far it is."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.db.models.functions import Now

from osn_provider.mastodon import storing, tokens
from osn_provider.mastodon.models import Reading, Revocation
from osn_provider.models import Account, Link
from workers import jobs
from workers.models import Queue

READ_JOB = "read_member"
REVOKE_JOB = "revoke_tokens"
# The daily round leaves a reading alone for this long while a job has it.
CLAIM = timedelta(minutes=2)


@transaction.atomic
def start(account: Account, token: str) -> None:
    """Reads the account at once, and then daily. Call it in the transaction that links it.

    The token takes the place of an earlier one.
    """
    sealed = tokens.seal(account.external_id, token)
    if sealed is None:
        return
    storing.lock()
    earlier = Reading.objects.filter(account=account).first()
    fresh = {"sealed_token": sealed, "due_at": Now() + CLAIM, "failures": 0, "last_error": ""}
    reading, _ = Reading.objects.update_or_create(account=account, defaults=fresh)
    jobs.enqueue(READ_JOB, queue=Queue.EXCHANGE, reading=reading.pk)
    if earlier and tokens.unseal(earlier.sealed_token).text != token:
        _revoke([earlier.sealed_token])


def discard(account_id: str, token: str) -> None:
    """Has a token revoked that its holder no longer needs, unless a reading uses it."""
    sealed = tokens.seal(account_id, token)
    if sealed and not is_in_use(account_id, token):
        _revoke([sealed])


def is_in_use(account_id: str, token: str) -> bool:
    """Mastodon hands out the same token each time that a member signs in, until it is revoked."""
    reading = Reading.objects.filter(account__external_id=account_id).first()
    return reading is not None and tokens.unseal(reading.sealed_token).text == token


@transaction.atomic
def end(account_pks: Collection[int]) -> None:
    """Has their tokens revoked, and deletes what was read for them alone."""
    storing.lock()
    ending = Reading.objects.filter(account__in=account_pks)
    were_read = list(ending.values_list("account", flat=True))
    _revoke(list(ending.values_list("sealed_token", flat=True)))
    ending.delete()
    for account in were_read:
        storing.forget(account)


@transaction.atomic
def end_unlinked(account_pks: Collection[int]) -> None:
    """As `end`, for those that have no link left. Their own rows go too, if unneeded."""
    storing.lock()
    has_link = Exists(Link.objects.filter(account=OuterRef("pk")))
    end(list(Account.objects.filter(~has_link, pk__in=account_pks).values_list("pk", flat=True)))
    storing.drop_unneeded(accounts=account_pks)


def _revoke(sealed_tokens: Collection[bytes | memoryview]) -> None:
    if sealed_tokens:
        Revocation.objects.bulk_create(Revocation(sealed_token=each) for each in sealed_tokens)
        jobs.enqueue(REVOKE_JOB, queue=Queue.EXCHANGE)


def awaited(account_pks: Collection[int]) -> set[int]:
    """Those of the accounts whose first reading has not ended yet."""
    unread = Reading.objects.filter(account__in=account_pks, read_at=None)
    return set(unread.values_list("account", flat=True))


def export(account: Account) -> dict[str, object] | None:
    """The state of the account's reading, without its token."""
    shown = (
        "read_at",
        "due_at",
        "follow_count",
        "follows_so_far",
        "posts_are_hidden",
        "last_error",
    )
    state = Reading.objects.filter(account=account).values(*shown).first()
    return dict(state) if state else None
