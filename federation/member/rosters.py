"""Whom each draw has counted, kept true through merges, erasures and restores.

A roster holds keyed digests of user ids.
"""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from django.db import connection

from federation.member import keys
from federation.member.models import Draw
from ppsr.federation.codes import CODE, Codes, Keys
from ppsr_party.privacy import removals


def digests_of(user_ids: Iterable[str], coding: Keys) -> Codes:
    """How a roster under these keys names those users."""
    return np.array([coding.private("user", user_id) for user_id in user_ids], CODE)


def lock() -> None:
    """Waits for the merges and erasures under way, and holds later ones until the commit.

    They lock the draws that they find, so only a lock on the table lets them find a new one.
    """
    with connection.cursor() as cursor:
        cursor.execute(f"LOCK TABLE {Draw._meta.db_table} IN EXCLUSIVE MODE")


def forget(user_ids: Collection[str], **signal: Any) -> None:
    """Takes erased users out of the rosters, which could be tested for their ids."""
    for draw, coding, roster in _locked_rosters():
        _save(draw, np.setdiff1d(roster, digests_of(user_ids, coding)))


def follow_merge(from_id: str, into_id: str, **signal: Any) -> None:
    """Whoever takes over a counted user's history is counted too, or it would be drawn twice."""
    for draw, coding, roster in _locked_rosters():
        guest, user = digests_of([from_id, into_id], coding)
        if guest in roster:
            _save(draw, np.union1d(roster, [user]))


def follow_restore(**signal: Any) -> None:
    """A guest whose merge is undone may have been counted under either id, and is taken to be."""
    if rosters := _locked_rosters():
        guests = list(removals.merged_away("user").values_list("external_id", flat=True))
        for draw, coding, roster in rosters:
            _save(draw, np.union1d(roster, digests_of(guests, coding)))


def _locked_rosters() -> list[tuple[Draw, Keys, Codes]]:
    draws = Draw.objects.select_for_update().exclude(user_digests=None)
    return [
        (draw, keys.unseal(draw.sealed_keys), np.frombuffer(draw.user_digests or b"", CODE))
        for draw in draws.exclude(user_digests=b"").defer("upload", "catalogue").order_by("pk")
    ]


def _save(draw: Draw, roster: Codes) -> None:
    draw.user_digests = roster.tobytes()
    draw.save(update_fields=["user_digests"])
