"""What this member uploads: its cohorts, each drawn once however often it is sent."""

import secrets
from collections.abc import Collection
from datetime import timedelta
from random import Random
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from federation.member import keys
from federation.member.context import Context
from federation.member.models import Draw, Membership
from ppsr.federation import extraction, privacy
from ppsr.federation.codes import CODE, Keys
from ppsr.federation.data import CodedData
from ppsr.federation.terms import MOST_COHORTS, Terms
from ppsr.federation.upload import Cohort, Upload
from ppsr.ledger import signing
from ppsr.ledger.state import State
from ppsr.ledger.statements import Fate


class NothingNew(Exception):
    """The message says why, and goes into the ledger."""


def offer(context: Context) -> bytes:
    """The bytes to upload. They are on record before they can leave."""
    _recover(context)
    own, state = context.coded_data(), context.state
    _draw_if_due(own)
    with transaction.atomic():
        Membership.current(locked=True)
        usable = [each for each in newest_first(context.terms) if not _was_refused(each, state)]
        cohorts = [_recoded(draw, context, own.keys) for draw in usable[:MOST_COHORTS]]
        content = extraction.assemble(cohorts, own).encode() if cohorts else b""
        digest = signing.digest(content)
        if cohorts and digest not in usable[0].digests:
            usable[0].digests.append(digest)
            usable[0].save(update_fields=["digests"])
    if not cohorts:
        raise NothingNew("Too few of its users can be counted to outweigh the noise.")
    filed = state.upload_records.get(digest)
    if filed and (filed.member, filed.fate) != (context.name, Fate.UNDECIDED):
        raise NothingNew("Its earlier upload stands.")
    return content


def waiting(own: CodedData) -> tuple[CodedData, int]:
    """The users whom no draw of the last year has counted, and how many a new cohort needs.

    Draws under other terms count too, since they spent the same people's privacy.
    """
    counted, users = [], 0
    for draw in _recent().defer("upload"):
        digests = draw.user_digests
        counted.append(own.user_digests if digests is None else np.frombuffer(digests, CODE))
        users += draw.users
    needed = privacy.users_needed(users, settings.PPSR_FEDERATION_MU)
    return extraction.uncounted(own, counted), needed


def keep(cohort: Cohort, counted: CodedData) -> None:
    """Stores a new cohort. It takes the place of those whose users it could count again."""
    # Their rows stay, to show that the uploads that they went into were this member's own.
    Draw.objects.exclude(pk__in=_recent()).update(upload=b"", user_digests=b"")
    _store(cohort, counted.terms, counted.keys, np.sort(counted.user_digests).tobytes())


def newest_first(terms: Terms) -> list[Draw]:
    """The draws that can be sent under these terms."""
    drawn = Draw.objects.filter(terms=str(terms)).exclude(cohort_id="").exclude(upload=b"")
    return list(drawn.defer("upload", "user_digests").order_by("-pk"))


def forget(user_ids: Collection[str], **signal: Any) -> None:
    """Takes erased users out of the lists of digests, which could be tested for their ids."""
    for draw in Draw.objects.select_for_update().defer("upload").order_by("pk"):
        if draw.user_digests:
            own, digests = keys.unseal(draw.sealed_keys), np.frombuffer(draw.user_digests, CODE)
            erased = np.array([own.private("user", user_id) for user_id in user_ids], CODE)
            draw.user_digests = digests[~np.isin(digests, erased)].tobytes()
            draw.save(update_fields=["user_digests"])


def follow_merge(from_id: str, into_id: str, **signal: Any) -> None:
    """Whoever takes over a counted user's history is counted too, or it would be drawn twice."""
    for draw in Draw.objects.select_for_update().defer("upload").order_by("pk"):
        own, digests = keys.unseal(draw.sealed_keys), np.frombuffer(draw.user_digests or b"", CODE)
        guest, user = np.array([own.private("user", each) for each in (from_id, into_id)], CODE)
        if guest in digests:
            draw.user_digests = np.union1d(digests, [user]).tobytes()
            draw.save(update_fields=["user_digests"])


def _recent() -> QuerySet[Draw]:
    since = Now() - timedelta(days=privacy.DAYS_BETWEEN_DRAWS)
    return Draw.objects.exclude(cohort_id="").filter(created_at__gt=since)


def _draw_if_due(own: CodedData) -> None:
    draws = Draw.objects.count()
    (new, needed), mu = waiting(own), settings.PPSR_FEDERATION_MU
    fixed = Random(own.keys.private("threshold", str(draws)))
    if privacy.are_enough(new.users, needed, mu, fixed=fixed, fresh=secrets.SystemRandom()):
        # This can take a minute, for which a lock would stop the member's calls to the hub.
        cohort = extraction.draw_cohort(new, mu)
        with transaction.atomic():
            Membership.current(locked=True)
            # Otherwise another worker has counted these users meanwhile.
            if Draw.objects.count() == draws:
                keep(cohort, new)


def _recover(context: Context) -> None:
    """After a restore, takes back from the hub the cohorts that were drawn since the backup.

    Whom they counted is lost, so they are taken to have counted everyone.
    """
    known = {digest for each in Draw.objects.values_list("digests", flat=True) for digest in each}
    for digest, record in context.state.upload_records.items():
        if (
            record.member == context.name
            and record.format == Upload.VERSION
            and digest not in known
        ):
            cohorts = context.download(digest).cohorts
            coding = keys.with_own_secret(
                context.membership, context.required_key(record.key_version)
            )
            with transaction.atomic():
                for cohort in reversed(cohorts):
                    draw = Draw.objects.filter(cohort_id=cohort.id.hex()).first()
                    draw = draw or _store(cohort, context.terms, coding, None)
                assert draw
                draw.digests.append(digest)
                draw.save(update_fields=["digests"])


def _store(cohort: Cohort, terms: Terms, coding: Keys, user_digests: bytes | None) -> Draw:
    return Draw.objects.create(
        cohort_id=cohort.id.hex(),
        users=cohort.users,
        terms=str(terms),
        upload=cohort.encode(),
        sealed_keys=keys.seal(coding),
        user_digests=user_digests,
    )


def _was_refused(draw: Draw, state: State) -> bool:
    fates = {record.fate for each in draw.digests if (record := state.upload_records.get(each))}
    return not fates.isdisjoint({Fate.REJECTED, Fate.ROLLED_BACK})


def _recoded(draw: Draw, context: Context, new: Keys) -> Cohort:
    cohort, old = Cohort.decode(bytes(draw.upload)), keys.unseal(draw.sealed_keys)
    return (
        cohort if old == new else extraction.recode(cohort, context.data, context.terms, old, new)
    )
