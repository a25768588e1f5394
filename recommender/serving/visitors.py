"""The person whom a list is for, and the other look-ups that every request makes.

They are plain SQL, because the ORM would take longer to build one than PostgreSQL takes to answer.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from django.conf import settings
from django.db import connection
from django.utils import timezone

from ppsr.arrays import Records
from ppsr.feedback import EVENT, Taste, interpret
from ppsr.vocabulary import Vocabulary
from recommender.exchange import social_lists
from recommender.models import User
from recommender.selectors import EVENT_COLUMNS
from workers.models import Priority

_USER = "SELECT id, social_id, features FROM recommender_user WHERE external_id = %s"
_EVENTS = (
    f"SELECT {', '.join(EVENT_COLUMNS)} FROM recommender_feedback WHERE user_id = %s ORDER BY id"
)
_EXCHANGE = """
    SELECT items, refusal, finished_at > %s, finished_at IS NULL, priority
    FROM recommender_exchange LEFT JOIN workers_job AS job ON job.id = job_id
    WHERE user_id = %s AND social_id = %s AND expires_at > now()
"""


class SocialStatus(StrEnum):
    READY = "ready"
    PENDING = "pending"
    UNAVAILABLE = "unavailable"
    NOT_LINKED = "not_linked"


@dataclass(frozen=True)
class Visitor:
    """Items are primary keys."""

    # None for someone who is anonymous or unknown.
    user: User | None
    events: Records
    # Oldest first.
    recent: Sequence[int]
    features: Mapping[str, Any]
    social_status: SocialStatus = SocialStatus.NOT_LINKED
    # Best first.
    social_list: Sequence[int] = ()

    def taste(self, items: Vocabulary, *, wants_seen: bool = False) -> Taste:
        recent, social = items.known_positions(self.recent), items.known_positions(self.social_list)
        taste = Taste(social=social, features=self.features, recent=recent, wants_seen=wants_seen)
        if not len(self.events):
            return taste.with_items(taste.items, taste.strengths)
        events = self.events.copy()
        events["item"] = items.positions(events["item"])
        opinions, actions = interpret(events[events["item"] >= 0], settings.PPSR_FEEDBACK)
        return replace(taste, actions=actions).with_items(opinions.items, opinions.strengths)


def identify(
    user_id: str | None,
    recent: Sequence[str] = (),
    features: Sequence[tuple[str, str]] = (),
    *,
    start_exchange: bool = True,
) -> Visitor:
    """`recent` are ids of items that they have just shown interest in. Unknown ones are ignored.

    `features` are names and values, which take the place of stored ones of the same name.
    """
    # An item that was looked at twice keeps its later place.
    recent_pks = item_pks(recent[::-1])[::-1]
    if not (found := fetch(_USER, user_id) if user_id else []):
        return Visitor(None, np.zeros(0, EVENT), recent_pks, dict(features))
    pk, social_id, stored = found[0]
    user = User(pk=pk, external_id=user_id or "", social_id=social_id, features=json.loads(stored))
    events = np.array(fetch(_EVENTS, pk), EVENT)
    known = user.features | dict(features)
    return Visitor(user, events, recent_pks, known, *_social(user, start_exchange))


def _social(user: User, start_exchange: bool) -> tuple[SocialStatus, Sequence[int]]:
    """The stored social list. A missing one may be queued, but it is never waited for."""
    if not user.social_id:
        return SocialStatus.NOT_LINKED, ()
    found = fetch(_EXCHANGE, timezone.now() - social_lists.PAUSE, user.pk, user.social_id)
    items, refusal, has_failed, is_under_way, priority = found[0] if found else [None] * 5
    if items is not None:
        return SocialStatus.READY, items
    if refusal == SocialStatus.NOT_LINKED:
        return SocialStatus.NOT_LINKED, ()
    if refusal or has_failed or (provider := social_lists.provider_with_epoch()) is None:
        return SocialStatus.UNAVAILABLE, ()
    if start_exchange and not (is_under_way and priority == Priority.USER_WAITING):
        social_lists.request(User.objects.filter(pk=user.pk), Priority.USER_WAITING)
    return SocialStatus.UNAVAILABLE if provider.trouble else SocialStatus.PENDING, ()


def item_pks(item_ids: Sequence[str]) -> list[int]:
    """The primary keys of the known ones, once each and in the order given."""
    query = "SELECT external_id, id FROM recommender_item WHERE external_id = ANY(%s::varchar[])"
    pks = dict(fetch(query, list(item_ids))) if item_ids else {}
    return [pks[item_id] for item_id in dict.fromkeys(item_ids) if item_id in pks]


def fetch(query: str, *parameters: object) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)  # type: ignore[arg-type]
        return list(cursor.fetchall())
