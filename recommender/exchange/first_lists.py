"""Users who have connected, until their first social list is stored."""

from collections.abc import Collection

from ppsr_party.console import funnel
from recommender.exchange import lifetimes, social_lists
from recommender.exchange.models import AwaitedList
from recommender.models import User
from workers.models import Priority


def expect(social_id: str) -> None:
    """For a link that a user has just connected. One that has a list already changes nothing."""
    if not lifetimes.stored().filter(social_id=social_id).exists():
        AwaitedList.objects.get_or_create(social_id=social_id)


def note_stored(social_ids: Collection[str]) -> None:
    """Counts those that were awaited. Call it in the transaction that stores their lists."""
    people, _ = AwaitedList.objects.filter(social_id__in=social_ids).delete()
    if people:
        funnel.count(funnel.GOT_LIST, people=people)


def request_all() -> None:
    """For an epoch that starts to serve, since they may have connected before there was any."""
    waiting = User.objects.filter(social_id__in=AwaitedList.objects.values("social_id"))
    social_lists.request(waiting, Priority.BACKLOG, insist=True)
