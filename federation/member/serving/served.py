"""The served result as each process holds it, kept in step with the catalogue."""

import threading
from dataclasses import dataclass, replace

import numpy as np

from federation.member import results
from ppsr.federation.catalogue import Catalogue
from ppsr.federation.codes import CODE, positions
from ppsr.federation.pooled import PooledModel
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import revisions
from recommender.models import Item
from recommender.tables import CATALOGUE


@dataclass(frozen=True)
class _Served:
    revision: int
    result: results.Result
    model: PooledModel
    # By item key, its position in the model, as of this revision of the catalogue.
    places: dict[int, int]
    catalogue_revision: int = -1


_lock = threading.Lock()
_kept: _Served | None = None


def catalogue(items: Vocabulary) -> Catalogue | None:
    """None if no result is served."""
    global _kept
    with _lock:
        revision = revisions.current()
        if _kept is None or _kept.revision != revision[results.TOPIC]:
            _kept = _read(revision[results.TOPIC])
        if _kept is None:
            return None
        _kept = served = _with_changes(_kept, revision[CATALOGUE])
    found = items.positions(list(served.places))
    places = np.full(len(items), -1)
    places[found[found >= 0]] = np.array(list(served.places.values()), dtype=int)[found >= 0]
    result = served.result
    return Catalogue(served.model, result.member, result.terms, result.keys, places)


def _read(revision: int) -> _Served | None:
    if (result := results.read()) is None:
        return None
    return _Served(revision, replace(result, pooled=b""), PooledModel.decode(result.pooled), {})


def _with_changes(served: _Served, revision: int) -> _Served:
    """An item that arrives after the round is known at once, if another member had it."""
    changed = Item.objects.filter(revision__gt=served.catalogue_revision)
    rows = list(changed.values_list("pk", "external_id", "shared_id"))
    codes = np.array([served.result.keys.item(*names) for _, *names in rows], CODE)
    found = positions(served.model.items, codes).tolist()
    places = served.places | {row[0]: place for row, place in zip(rows, found, strict=True)}
    known = {key: place for key, place in places.items() if place >= 0}
    return replace(served, places=known, catalogue_revision=revision)
