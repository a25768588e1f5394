"""What this member uploads. Noise is drawn once for a set of users, however often it is sent."""

import secrets
from collections.abc import Collection
from typing import Any

import numpy as np
from django.db import transaction

from federation.member import keys
from federation.member.models import Draw, Membership
from ppsr.federation import extraction
from ppsr.federation.codes import CODE, Keys
from ppsr.federation.data import CodedData, MemberData
from ppsr.federation.terms import TURNOVER, FederationError, Terms
from ppsr.federation.upload import Upload
from ppsr.ledger import signing
from ppsr.ledger.state import State
from ppsr.ledger.statements import Fate

# Two rejections suspend a member, so the third draw back is the oldest that can stand.
KEPT_DRAWS = 3


class NothingNew(Exception):
    """The message says why, and goes into the ledger."""


@transaction.atomic
def offer(*, state: State, terms: Terms, data: MemberData, own: CodedData) -> bytes:
    """The bytes to upload. They are on record before they can leave."""
    name = Membership.current(locked=True).name
    reason = f"No earlier upload can be used, and under {TURNOVER} users have come or gone since."
    if is_due(own):
        try:
            keep(terms=terms, own=own, upload=extraction.extract(own))
        except FederationError as error:
            reason = f"{error}."
    draw = next((each for each in newest_first(terms) if not _was_refused(each, state)), None)
    if draw is None:
        raise NothingNew(reason)
    content = extraction.without_withdrawn(_coded(draw, terms, data, own.keys), own).encode()
    digest = signing.digest(content)
    filed = state.upload_records.get(digest)
    if filed and (filed.member, filed.fate) != (name, Fate.UNDECIDED):
        raise NothingNew("Its earlier upload stands.")
    draw.digests = sorted({*draw.digests, digest})
    draw.save(update_fields=["digests"])
    return content


def keep(*, terms: Terms, own: CodedData, upload: Upload) -> None:
    Draw.objects.create(
        terms=str(terms), upload=upload.encode(), sealed_keys=keys.seal(own.keys), roster=own.roster
    )
    Draw.objects.filter(pk__in=[each.pk for each in newest_first(terms)[KEPT_DRAWS:]]).delete()


def newest_first(terms: Terms) -> list[Draw]:
    return list(Draw.objects.filter(terms=str(terms)).defer("upload").order_by("-pk"))


def is_due(own: CodedData) -> bool:
    """Draws under other terms count too, since the item counts are the same under any."""
    rosters = map(bytes, Draw.objects.values_list("roster", flat=True))
    return all(extraction.turnover(roster, own.roster) >= TURNOVER for roster in rosters)


def _was_refused(draw: Draw, state: State) -> bool:
    fates = {
        state.upload_records[digest].fate
        for digest in draw.digests
        if digest in state.upload_records
    }
    return not fates.isdisjoint({Fate.REJECTED, Fate.ROLLED_BACK})


def _coded(draw: Draw, terms: Terms, data: MemberData, new: Keys) -> Upload:
    upload, old = Upload.decode(bytes(draw.upload)), keys.unseal(draw.sealed_keys)
    return upload if old == new else extraction.recode(upload, data, terms, old, new)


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
