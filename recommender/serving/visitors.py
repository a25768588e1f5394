"""The person whom a list is for, and the other look-ups that every request makes.

They are plain SQL, because the ORM would take longer to build one than PostgreSQL takes to answer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from django.conf import settings
from django.db import connection
from django.utils import timezone

from ppsr.feedback import EVENT, TYPES, Taste, opinions
from ppsr.vocabulary import Vocabulary
from recommender.exchange import social_lists
from recommender.models import User
from workers.models import Priority

_FEEDBACK = """
    SELECT user_id, item_id, array_position(%s, type::text) - 1, value,
        date_part('epoch', timestamp)
    FROM recommender_feedback WHERE user_id = %s
"""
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
    # For every item that they have seen.
    strengths: dict[int, float]
    features: Mapping[str, Any]
    social_status: SocialStatus = SocialStatus.NOT_LINKED
    # Best first.
    social_list: Sequence[int] = ()

    def taste(self, items: Vocabulary) -> Taste:
        positions = items.positions(list(self.strengths))
        known = positions >= 0
        strengths = np.array(list(self.strengths.values()))
        social = items.known_positions(self.social_list)
        return Taste(positions[known], strengths[known], social, self.features)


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
    strengths = dict.fromkeys(item_pks(recent), 1.0)
    query = "SELECT * FROM recommender_user WHERE external_id = %s"
    user = next(iter(User.objects.raw(query, [user_id])), None) if user_id else None
    if user is None:
        return Visitor(None, strengths, dict(features))
    held = opinions(np.array(fetch(_FEEDBACK, list(TYPES), user.pk), EVENT), settings.PPSR_FEEDBACK)
    for item, strength in zip(held.items.tolist(), held.strengths.tolist(), strict=True):
        strengths[item] = strength if strength < 0 else max(strength, strengths.get(item, 0))
    return Visitor(user, strengths, user.features | dict(features), *_social(user, start_exchange))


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
