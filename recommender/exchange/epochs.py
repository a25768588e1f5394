"""Step 0: freezes the panel, the candidates and their preferences."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from uuid import UUID

import numpy as np
from django.conf import settings
from django.db import transaction
from scipy.sparse import csc_array, csr_array, load_npz, save_npz

from ppsr.exchange.epoch import choose_candidates
from ppsr.feedback import Opinions
from ppsr.vocabulary import Vocabulary
from ppsr_records import revisions
from recommender.models import Epoch, Exchange


@dataclass(frozen=True)
class Frozen:
    id: UUID
    panel: list[str]
    # Item keys, in the order of the columns of `preferences`.
    candidates: list[int]
    preferences: csc_array


def freeze(opinions: Opinions, social_ids: Mapping[int, str]) -> None:
    """Replaces the epoch, unless nothing in it would change. `social_ids` is by user key."""
    panel, items, preferences = _panel_preferences(opinions, social_ids)
    columns = choose_candidates(preferences, settings.PPSR_EPOCH)
    candidates = items.ids[columns].tolist()
    chosen = csc_array(preferences[:, columns])
    parts = (
        panel,
        candidates,
        chosen.indptr.tolist(),
        chosen.indices.tolist(),
        chosen.data.tolist(),
    )
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()
    stored = io.BytesIO()
    save_npz(stored, chosen)
    with transaction.atomic():
        revisions.reserve("epoch")
        Epoch.objects.exclude(digest=digest).delete()
        if candidates and not Epoch.objects.exists():
            Epoch.objects.create(
                panel=panel, candidates=candidates, preferences=stored.getvalue(), digest=digest
            )
            # The provider may well accept this panel.
            Exchange.objects.exclude(refusal="").delete()


def _panel_preferences(
    opinions: Opinions, social_ids: Mapping[int, str]
) -> tuple[list[str], Vocabulary, csr_array]:
    """The panel is sorted by social id, so its order says nothing. Users may share one link."""
    users = Vocabulary.of(np.intersect1d(opinions.users, list(social_ids)))
    panel = sorted({social_ids[user] for user in users.ids.tolist()})
    place = {social_id: row for row, social_id in enumerate(panel)}
    row_of_user = np.array([place[social_ids[user]] for user in users.ids.tolist()], dtype=np.int64)

    largest = settings.PPSR_BLINDING.largest_preference
    grades, user_positions = opinions.preferences(largest), users.positions(opinions.users)
    counted = (grades > 0) & (user_positions >= 0)
    items = Vocabulary.of(opinions.items[counted])
    cells = row_of_user[user_positions[counted]], items.positions(opinions.items[counted])
    preferences = csr_array((grades[counted], cells), shape=(len(panel), len(items)))
    # The noise is scaled to the largest preference, so two users of one link may not add up.
    preferences.data = np.minimum(preferences.data, largest)
    return panel, items, preferences


def current() -> Frozen | None:
    epoch_id = Epoch.objects.values_list("pk", flat=True).first()
    try:
        return _load(epoch_id) if epoch_id else None
    except Epoch.DoesNotExist:
        # A training has just replaced it.
        return current()


@lru_cache(maxsize=1)
def _load(epoch_id: UUID) -> Frozen:
    epoch = Epoch.objects.get(pk=epoch_id)
    return Frozen(epoch.pk, epoch.panel, epoch.candidates, load_npz(io.BytesIO(epoch.preferences)))
