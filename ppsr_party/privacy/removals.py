"""Remembers who was erased or withdrew, without their ids, so that no restore brings them back.

Each id is kept as a digest under a sealed key. That finds the person in a backup, and tells nothing
to a reader of the database who lacks PPSR_KEY_SECRET.
"""

import hmac
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from ppsr_party.api import sealing
from ppsr_party.privacy.models import Removal
from ppsr_party.records import queries, revisions

# Its revision rises with each removal that the carry-over file should get at once.
TOPIC = "removals"
_KEY_LABEL = "key of removals"
_DIGEST_BYTES = 16


@dataclass(frozen=True)
class _Kind:
    rows: QuerySet[Any]
    # The fields that together name one of the rows.
    fields: Sequence[str]
    remove: Callable[[QuerySet[Any]], object]


_kinds: dict[str, _Kind] = {}


def register(
    kind: str, rows: QuerySet[Any], fields: Sequence[str], remove: Callable[[QuerySet[Any]], object]
) -> None:
    """Says how a restore finds and removes what `note` was told of."""
    _kinds[kind] = _Kind(rows, fields, remove)


def note(kind: str, names: Iterable[Sequence[str]], *, heir: Sequence[str] | None = None) -> None:
    """Call this in the transaction that removes them. A name has a value for each field.

    Someone who was merged into an `heir` is removed from a backup only if the heir was erased.
    """
    if not (names := list(names)):
        return
    sealed = _sealed_key()
    key = sealing.unseal(sealed, _KEY_LABEL)
    shared = {"kind": kind, "sealed_key": sealed, "heir": heir and _digest(key, heir)}
    rows = (Removal(digest=_digest(key, name), **shared) for name in names)
    Removal.objects.bulk_create(rows, batch_size=5000)
    # A merge removes nobody from a backup until the heir is erased, and that raises the revision.
    if heir is None:
        revisions.advance(TOPIC)


def happened_since(kind: str, name: Sequence[str], moment: datetime) -> bool:
    """Whether the one with this name was removed after that moment."""
    later = Removal.objects.filter(at__gt=moment)
    sealed = later.order_by("-at").values_list("sealed_key", flat=True).first()
    if sealed is None:
        return False
    digest = _digest(sealing.unseal(sealed, _KEY_LABEL), name)
    return later.filter(kind=kind, digest=digest).exists()


def repeat(removals: Iterable[Removal]) -> int:
    """Makes these removals in the restored data. Returns how many found someone."""
    gone: dict[tuple[str, bytes], set[bytes]] = defaultdict(set)
    for each in sorted(removals, key=lambda removal: removal.at, reverse=True):
        digests = gone[each.kind, sealing.unseal(each.sealed_key, _KEY_LABEL)]
        if each.heir is None or bytes(each.heir) in digests:
            digests.add(bytes(each.digest))
    held, count = set(Removal.objects.values_list("pk", flat=True)), 0
    for (name, key), digests in gone.items():
        kind = _kinds[name]
        if found := list(_matching(kind, key, digests)):
            kind.remove(kind.rows.filter(pk__in=found))
            count += len(found)
    # Noted a second time, they would pass for removals that a later backup has not seen.
    Removal.objects.filter(pk__in=set(Removal.objects.values_list("pk", flat=True)) - held).delete()
    return count


def merged_away(kind: str) -> QuerySet[Any]:
    """The rows that a merge has removed and that are there again, as they are after a restore."""
    merged: dict[bytes, set[bytes]] = defaultdict(set)
    merges = Removal.objects.filter(kind=kind).exclude(heir=None)
    for sealed_key, digest in merges.values_list("sealed_key", "digest").iterator():
        merged[bytes(sealed_key)].add(bytes(digest))
    found: list[Any] = []
    for sealed_key, digests in merged.items():
        found += _matching(_kinds[kind], sealing.unseal(sealed_key, _KEY_LABEL), digests)
    return _kinds[kind].rows.filter(pk__in=found)


def predating(kind: str, rows: QuerySet[Any], name_field: str, time_field: str) -> QuerySet[Any]:
    """The rows that name someone who was removed after the row was made."""
    removed_at: dict[bytes, dict[bytes, datetime]] = defaultdict(dict)
    noted = Removal.objects.filter(kind=kind).order_by("at")
    for sealed_key, digest, at in noted.values_list("sealed_key", "digest", "at").iterator():
        removed_at[bytes(sealed_key)][bytes(digest)] = at
    found = []
    for sealed_key, times in removed_at.items():
        key = sealing.unseal(sealed_key, _KEY_LABEL)
        for pk, name, made_at in rows.values_list("pk", name_field, time_field).iterator():
            if made_at < times.get(_digest(key, [name]), made_at):
                found.append(pk)
    return rows.filter(pk__in=found)


def _matching(kind: _Kind, key: bytes, digests: set[bytes]) -> Iterator[Any]:
    for pk, *name in kind.rows.values_list("pk", *kind.fields).iterator():
        if _digest(key, name) in digests:
            yield pk


def _digest(key: bytes, name: Sequence[str]) -> bytes:
    # No stored text holds a NUL.
    return hmac.digest(key, "\0".join(name).encode(), "sha256")[:_DIGEST_BYTES]


def _sealed_key() -> bytes:
    """The first removal makes the key, and the later ones copy it."""
    newest = Removal.objects.order_by("-at").values_list("sealed_key", flat=True)
    if sealed := newest.first():
        return bytes(sealed)
    with transaction.atomic():
        queries.lock(_KEY_LABEL)
        return bytes(newest.first() or sealing.seal(secrets.token_bytes(32), _KEY_LABEL))
