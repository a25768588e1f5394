"""One step of a member's reading: a few calls to Mastodon, and then one transaction."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from osn_provider import consent
from osn_provider.mastodon import departures, fetching, readings, storing, tokens
from osn_provider.mastodon.failures import Failure, RateLimited, Refused
from osn_provider.mastodon.fetching import Timeline
from osn_provider.mastodon.models import Reading
from osn_provider.mastodon.tokens import Token
from osn_provider.models import Link, Reaction
from ppsr_party.records import queries
from workers import jobs
from workers.models import Queue

# An hour short of a day, which leaves time to wait for one's turn.
INTERVAL = timedelta(hours=23)
# Every page of follows is read this often, even if the first page and the count show no change.
FULL_INTERVAL = timedelta(days=30)
# A hundred pages, which is a third of what Mastodon lets a member page through at a time.
MOST_FOLLOWS = 8000
# A reading begins by asking for follows, favourites and posts at once.
FIRST_CALLS = 3
# The pause after a failure doubles from the first to the longest.
FIRST_PAUSE = timedelta(seconds=10)
LONGEST_PAUSE, LONGEST_PAUSE_IF_UNREAD = timedelta(hours=6), timedelta(minutes=10)


@dataclass(frozen=True)
class _Follows:
    ids: list[str]
    count: int
    calls: int
    # Where the list goes on, if it does.
    next_page: str = ""
    # The rest of the list is as it was, so it was not read.
    are_newest_only: bool = False


def step(reading: Reading, most_pages: int) -> int:
    """Reads on, through at most so many pages of follows. Returns how many calls it made.

    A Failure is noted on the reading and raised, and changes nothing else.
    """
    token = tokens.unseal(reading.sealed_token)
    try:
        try:
            return _read(reading, token, most_pages)
        except Refused as refusal:
            if not departures.has_left(token, refusal):
                raise
        links = Link.objects.filter(account=reading.account_id)
        _write(reading, lambda: consent.withdraw(links, "consent withdrawn at Mastodon"))
    except Failure as failure:
        _put_off(reading, failure)
        raise
    return FIRST_CALLS + departures.CALLS


def _read(reading: Reading, token: Token, most_pages: int) -> int:
    if reading.next_page:
        follows = _read_follows(reading, token, most_pages)
        _write(reading, lambda: _store_follows(reading, follows))
        return follows.calls
    with ThreadPoolExecutor(2) as beside:
        asked_favourites = beside.submit(fetching.favourites, token)
        asked_timeline = beside.submit(fetching.timeline, token)
        try:
            follows = _read_follows(reading, token, most_pages)
        finally:
            # Its refusal comes first, as only this route always checks the token.
            favourites = asked_favourites.result()
        timeline = asked_timeline.result()

    def store() -> None:
        _store_activity(reading, favourites, timeline)
        _store_follows(reading, follows)

    _write(reading, store)
    return follows.calls + 2


def _read_follows(reading: Reading, token: Token, most_pages: int) -> _Follows:
    page, next_page = fetching.follows(token, reading.next_page)
    ids, count, calls = reading.follows_so_far + page, reading.follow_count, 1
    if next_page and not reading.next_page and reading.follows_read_at:
        count, calls = fetching.follow_count(token), 2
        if _has_only_added(reading, page, count):
            return _Follows(ids, count, calls, are_newest_only=True)
    while page and next_page and len(ids) < MOST_FOLLOWS:
        if calls >= most_pages:
            return _Follows(ids, count, calls, next_page)
        page, next_page = fetching.follows(token, next_page)
        ids, calls = ids + page, calls + 1
    was_counted = reading.follows_read_at and len(ids) >= fetching.FOLLOWS_PER_PAGE
    return _Follows(ids[:MOST_FOLLOWS], count if was_counted else len(ids), calls)


def _has_only_added(reading: Reading, first_page: list[str], count: int) -> bool:
    """New follows come first. If they account for the change in the count, nobody was dropped."""
    stored = storing.followed_by(reading.account_id)
    new = set(first_page) - stored
    return (
        reading.follows_read_at is not None
        and reading.follows_read_at > timezone.now() - FULL_INTERVAL
        # Otherwise the next page may have new ones too.
        and len(new) < len(first_page)
        and count == reading.follow_count + len(new)
        and (not new or len(stored) + len(new) <= MOST_FOLLOWS)
    )


def _as_it_was(reading: Reading) -> QuerySet[Reading]:
    """Its row, unless the member has left or has a new token, or another worker has read on."""
    return Reading.objects.filter(
        pk=reading.pk,
        sealed_token=reading.sealed_token,
        read_at=reading.read_at,
        next_page=reading.next_page,
    )


@transaction.atomic
def _write(reading: Reading, write: Callable[[], object]) -> None:
    """Only if the reading is as it was. It waits for no load, as all members would wait with it."""
    storing.lock()
    if _as_it_was(reading).exists():
        try:
            queries.at_once(write)
        except queries.Busy:
            raise Failure("A load or a request was writing some of the same records.") from None


def _store_activity(reading: Reading, favourites: list[str], timeline: Timeline | None) -> None:
    account, shown = reading.account_id, timeline or Timeline({}, [])
    storing.set_posts(account, shown.texts)
    storing.set_reactions(account, Reaction.Type.LIKE, favourites)
    storing.set_reactions(account, Reaction.Type.REPOST, shown.boosted)
    _as_it_was(reading).update(posts_are_hidden=timeline is None)


def _store_follows(reading: Reading, follows: _Follows) -> None:
    """No follow is stored or deleted until the whole list has been read."""
    row = Reading.objects.filter(pk=reading.pk)
    row.update(failures=0, last_error="", next_page=follows.next_page)
    if follows.next_page:
        row.update(follows_so_far=follows.ids, follow_count=follows.count)
        if reading.read_at is None:
            jobs.enqueue(readings.READ_JOB, queue=Queue.EXCHANGE, reading=reading.pk)
        else:
            # It keeps its place at the head of the round.
            row.update(due_at=reading.due_at)
        return
    if follows.are_newest_only:
        storing.add_follows(reading.account_id, follows.ids)
    else:
        storing.set_follows(reading.account_id, follows.ids)
        row.update(follows_read_at=Now())
    row.update(
        follows_so_far=[], follow_count=follows.count, read_at=Now(), due_at=Now() + INTERVAL
    )


def _put_off(reading: Reading, failure: Failure) -> None:
    longest = LONGEST_PAUSE if reading.read_at else LONGEST_PAUSE_IF_UNREAD
    pause = min(FIRST_PAUSE * 2 ** min(reading.failures, 20), longest)
    if isinstance(failure, RateLimited):
        pause = failure.wait
    _as_it_was(reading).update(
        due_at=Now() + pause, failures=reading.failures + 1, last_error=str(failure)
    )
