"""What follows when a user's link ends, or moves to another user."""

import hashlib
from collections.abc import Callable, Collection
from datetime import timedelta

from django.db.models.functions import Now

from ppsr.exchange import messages
from ppsr_party.privacy import removals
from ppsr_party.privacy.people import SOCIAL_ID_DIGEST
from recommender.exchange import epochs
from recommender.exchange.models import AwaitedList, EndedLink, Exchange, Member
from recommender.models import User

# How long an ended link waits for a provider to be told.
LONGEST_WAIT = timedelta(days=366)


def settle(released: Collection[str]) -> set[str]:
    """A write has taken these ids from their users. Each moves or ends. Returns the ended."""
    holders = dict(User.objects.filter(social_id__in=released).values_list("social_id", "pk"))
    _move_lists(holders)
    # A row in the panel was made from the former user's feedback.
    epochs.remove_members(Member.objects.filter(social_id__in=list(holders)))
    ended = set(released) - set(holders)
    removals.note("social id", zip(ended))
    end_links(ended)
    return ended


def hand_over(guest: User, user: User) -> None:
    """For a merge. The two are one person, so the list and the row in the panel stay."""
    User.objects.filter(pk=guest.pk).update(social_id="")
    User.objects.filter(pk=user.pk).update(social_id=guest.social_id)
    _move_lists({guest.social_id: user.pk})


def _move_lists(holders: dict[str, int]) -> None:
    """A list goes with its link, since asking for it again would spend the person's budget."""
    theirs = Exchange.objects.filter(social_id__in=list(holders))
    moving = {exchange.social_id: exchange for exchange in theirs}
    # A user has one exchange, so two who swap their links must both lose theirs first.
    theirs.delete()
    Exchange.objects.filter(user__in=list(holders.values())).delete()
    for social_id, exchange in moving.items():
        exchange.user_id = holders[social_id]
    Exchange.objects.bulk_create(moving.values(), batch_size=5000)


def end_links(social_ids: Collection[str]) -> None:
    """For ids that no user holds any more. The next poll that reaches the provider tells it."""
    delete_traces(social_ids)
    ended = (EndedLink(digest=hashlib.sha256(each.encode()).hexdigest()) for each in social_ids)
    EndedLink.objects.bulk_create(ended, batch_size=5000)


def report_ended(tell: Callable[[list[str]], None]) -> None:
    """Passes the ended links' digests to `tell`, and forgets each batch once that has returned."""
    waiting = EndedLink.objects.order_by("pk").values_list("pk", "digest")
    linked = User.objects.exclude(social_id="").annotate(digest=SOCIAL_ID_DIGEST)
    while batch := dict(waiting[: messages.MOST_NOTICES]):
        digests = set(batch.values())
        set_again = set(linked.filter(digest__in=digests).values_list("digest", flat=True))
        if digests - set_again:
            tell(sorted(digests - set_again))
        EndedLink.objects.filter(pk__in=list(batch)).delete()


def delete_traces(social_ids: Collection[str]) -> None:
    """Deletes their lists, and empties their rows in the panel."""
    Exchange.objects.filter(social_id__in=social_ids).delete()
    AwaitedList.objects.filter(social_id__in=social_ids).delete()
    epochs.remove_members(Member.objects.filter(social_id__in=social_ids))


def prune() -> None:
    """Gives up on the ended links that no provider has been there to hear of."""
    EndedLink.objects.filter(created_at__lt=Now() - LONGEST_WAIT).delete()
