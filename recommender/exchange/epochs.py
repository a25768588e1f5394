"""Step 0: freezes the panel, the candidates and their preferences."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from uuid import UUID

from django.conf import settings
from django.db import transaction
from scipy.sparse import csc_array, load_npz, save_npz

from ppsr.exchange.epoch import freeze_panel
from ppsr.feedback import Opinions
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
    largest = settings.PPSR_BLINDING.largest_preference
    frozen = freeze_panel(opinions, social_ids, largest, settings.PPSR_EPOCH)
    panel, candidates, chosen = frozen.social_ids, frozen.candidates, frozen.preferences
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
