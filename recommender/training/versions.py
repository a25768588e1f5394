"""Stored models. Exactly one is live once any exists."""

import io
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction

from ppsr.ranking.model import Model
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import revisions
from recommender.models import ModelVersion
from recommender.tables import LIVE_MODEL
from recommender.training.snapshot import Snapshot
from workers.jobs import JobFailed

FORMAT = 1


def pack(model: Model, items: Vocabulary) -> bytes:
    arrays: dict[str, Any] = model.to_arrays() | {"format": np.array(FORMAT), "items": items.ids}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise JobFailed("The model holds a value that is not finite, so it was not published.")
    stored = io.BytesIO()
    np.savez(stored, **arrays)
    return stored.getvalue()


def unpack(version: ModelVersion) -> tuple[Model, Vocabulary]:
    arrays = dict(np.load(io.BytesIO(version.arrays)))
    return Model.from_arrays(arrays), Vocabulary(arrays["items"])


@transaction.atomic
def publish(arrays: bytes, snapshot: Snapshot, summary: dict[str, Any]) -> ModelVersion:
    version = ModelVersion.objects.create(
        arrays=arrays,
        catalogue_revision=snapshot.catalogue_revision,
        feedback_revision=snapshot.feedback_revision,
        last_feedback_id=snapshot.last_feedback_id,
        summary=summary,
    )
    make_live(version.pk)
    kept = ModelVersion.objects.order_by("-pk").values("pk")[: settings.PPSR_KEPT_MODELS]
    ModelVersion.objects.filter(is_live=False).exclude(pk__in=kept).delete()
    return version


@transaction.atomic
def make_live(version_id: int) -> None:
    """Every web process serves this version from its next request. Also how to roll back."""
    revisions.advance(LIVE_MODEL)
    ModelVersion.objects.filter(is_live=True).update(is_live=False)
    if not ModelVersion.objects.filter(pk=version_id).update(is_live=True):
        raise ModelVersion.DoesNotExist(f"There is no model {version_id}.")
