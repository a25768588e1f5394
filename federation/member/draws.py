"""What this member uploads: its cohorts, each drawn once however often it is sent."""

import secrets
from collections.abc import Collection
from datetime import timedelta
from random import Random

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import Max, QuerySet
from django.db.models.functions import Now

from federation.member import keys, rosters
from federation.member.context import Context
from federation.member.models import Draw, Membership
from ppsr.federation import extraction, privacy
from ppsr.federation.codes import CODE, NO_CODES, Codes, Keys
from ppsr.federation.data import CodedData
from ppsr.federation.terms import MOST_COHORTS, Feature, Terms
from ppsr.federation.upload import Cohort, Upload
from ppsr.ledger import signing
from ppsr.ledger.state import State
from ppsr.ledger.statements import Fate
from recommender.models import Item, User


class NothingNew(Exception):
    """The message says why, and goes into the ledger."""


def offer(context: Context) -> bytes:
    """The bytes to upload. They are on record before they can leave."""
    _recover(context)
    newest_user = User.objects.aggregate(pk=Max("pk"))["pk"] or 0
    own, state = context.coded_data(), context.state
    _draw_if_due(own, context.data.user_ids, newest_user)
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
    for draw in _recent().defer("upload", "catalogue"):
        digests = draw.user_digests
        counted.append(own.user_digests if digests is None else np.frombuffer(digests, CODE))
        users += draw.users
    needed = privacy.users_needed(users, settings.PPSR_FEDERATION_MU)
    return extraction.uncounted(own, counted), needed


def keep(cohort: Cohort, own: CodedData, roster: Codes) -> None:
    """Stores a new cohort. It takes the place of those whose users it could count again."""
    _reservations().delete()
    # Their rows stay, to show that the uploads that they went into were this member's own.
    Draw.objects.exclude(pk__in=_recent()).update(upload=b"", user_digests=b"", catalogue=None)
    catalogue = own.items.tobytes() if len(own.items) > len(cohort.items) else None
    features = extraction.listed_features(cohort, own)
    _store(cohort, own.terms, own.keys, np.sort(roster).tobytes(), catalogue, features)


def catalogue_of(cohort: Cohort, coding: Keys) -> Codes:
    """Under these keys, the items from which a cohort of this member's chose its list."""
    draws = Draw.objects.filter(cohort_id=cohort.id.hex()).exclude(catalogue=None)
    if (draw := draws.only("sealed_keys", "catalogue").first()) is None:
        return NO_CODES
    old, had = keys.unseal(draw.sealed_keys), np.frombuffer(draw.catalogue or b"", CODE)
    items = list(Item.objects.values_list("external_id", "shared_id"))
    was_there = np.isin(np.array([old.item(*ids) for ids in items], CODE), had)
    return np.array([coding.item(*ids) for ids in items], CODE)[was_there]


def newest_first(terms: Terms) -> list[Draw]:
    """The draws that can be sent under these terms."""
    drawn = Draw.objects.filter(terms=str(terms)).exclude(cohort_id="").exclude(upload=b"")
    return list(drawn.defer("upload", "user_digests", "catalogue").order_by("-pk"))


def _recent() -> QuerySet[Draw]:
    since = Now() - timedelta(days=privacy.DAYS_BETWEEN_DRAWS)
    return Draw.objects.exclude(cohort_id="").filter(created_at__gt=since)


def _reservations() -> QuerySet[Draw]:
    """The rosters of cohorts that are still being drawn. They count no one yet."""
    return Draw.objects.filter(cohort_id="", terms="")


def _number_of_draws() -> int:
    return Draw.objects.exclude(pk__in=_reservations()).count()


def _is_due(own: CodedData, draws: int) -> bool:
    (new, needed), mu = waiting(own), settings.PPSR_FEDERATION_MU
    fixed = Random(own.keys.private("threshold", str(draws)))
    return privacy.are_enough(new.users, needed, mu, fixed=fixed, fresh=secrets.SystemRandom())


def _draw_if_due(own: CodedData, user_ids: Collection[str], newest_user: int) -> None:
    """Draws the waiting users. `newest_user` was the highest key before `own` was read.

    Drawing can take a minute, and merges and erasures go on meanwhile. The roster is therefore
    stored first, where they keep it up to date.
    """
    draws = _number_of_draws()
    if not _is_due(own, draws):
        return
    with transaction.atomic():
        rosters.lock()
        # Whoever has been merged or erased since the reading has left the rosters, counted or not.
        remaining = User.objects.filter(pk__lte=newest_user).values_list("external_id", flat=True)
        gone = rosters.digests_of(set(user_ids).difference(remaining.iterator()), own.keys)
        new = extraction.uncounted(waiting(own)[0], [gone])
        reserved = Draw.objects.create(
            sealed_keys=keys.seal(own.keys), user_digests=new.user_digests.tobytes()
        )
    cohort = extraction.draw_cohort(new, settings.PPSR_FEDERATION_MU)
    with transaction.atomic():
        rosters.lock()
        # Otherwise another worker has counted these users meanwhile.
        if _number_of_draws() == draws:
            reserved.refresh_from_db()
            roster = np.frombuffer(reserved.user_digests or b"", CODE)
            keep(cohort, own, roster)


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
            coding = context.coding(record.key_version)
            with transaction.atomic():
                for cohort in reversed(cohorts):
                    draw = Draw.objects.filter(cohort_id=cohort.id.hex()).first()
                    draw = draw or _store(cohort, context.terms, coding)
                assert draw
                draw.digests.append(digest)
                draw.save(update_fields=["digests"])


def _store(
    cohort: Cohort,
    terms: Terms,
    coding: Keys,
    user_digests: bytes | None = None,
    catalogue: bytes | None = None,
    features: Collection[Feature] = (),
) -> Draw:
    return Draw.objects.create(
        cohort_id=cohort.id.hex(),
        users=cohort.users,
        terms=str(terms),
        upload=cohort.encode(),
        sealed_keys=keys.seal(coding),
        user_digests=user_digests,
        catalogue=catalogue,
        features=list(features),
    )


def _was_refused(draw: Draw, state: State) -> bool:
    fates = {record.fate for each in draw.digests if (record := state.upload_records.get(each))}
    return not fates.isdisjoint({Fate.REJECTED, Fate.ROLLED_BACK})


def _recoded(draw: Draw, context: Context, new: Keys) -> Cohort:
    cohort, old = Cohort.decode(bytes(draw.upload)), keys.unseal(draw.sealed_keys)
    if old == new:
        return cohort
    # A draw that lacks its own features can still use those that the terms and other draws name.
    kept = Draw.objects.values_list("features", flat=True)
    features = context.terms.ranges + [(column, value) for each in kept for column, value in each]
    return extraction.recode(cohort, features, context.data.items, old, new)
