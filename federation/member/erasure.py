"""Takes erased users out of the rosters, which could otherwise be tested for their ids."""

import secrets
from collections.abc import Collection
from typing import Any

import numpy as np

from federation.member import keys
from federation.member.models import Draw
from ppsr.federation.codes import CODE


def forget(user_ids: Collection[str], **signal: Any) -> None:
    """A random entry takes each one's place, so they still count as having left."""
    draws = list(Draw.objects.select_for_update().defer("upload").order_by("pk"))
    stand_ins = {user_id: secrets.randbits(64) for user_id in user_ids}
    for draw in draws:
        own, roster = keys.unseal(draw.sealed_keys), np.frombuffer(draw.roster, CODE).copy()
        for user_id, stand_in in stand_ins.items():
            roster[roster == own.private("user", user_id)] = stand_in
        draw.roster = np.sort(roster).tobytes()
        draw.save(update_fields=["roster"])
