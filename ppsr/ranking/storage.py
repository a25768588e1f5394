"""A trained model as the bytes that the database keeps."""

import io
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import StoredArrays
from ppsr.clustering.clusters import Clusters
from ppsr.item_models import Factors, pack_table, unpack_table
from ppsr.ranking.blends import Blend
from ppsr.ranking.model import Model
from ppsr.ranking.timing import Timing
from ppsr.vocabulary import Vocabulary


class UnknownFormat(ValueError):
    pass


# Of a stored model. Raise it with any change that an earlier release would misread.
FORMAT = 3


def to_bytes(model: Model, products: Vocabulary) -> bytes:
    """The model and its products' keys as an .npz file. Raises ValueError unless all is finite."""
    assert model.clusters
    arrays: dict[str, Any] = {
        "format": np.array(FORMAT),
        "items": products.pks,
        "popularity": model.popularity,
        "digests": model.digests,
        "rated": model.rated.pks,
        "first_new": np.array(model.first_new),
        **pack_table("orders", model.bought_together),
    }
    for prefix, part in (
        ("clusters", model.clusters.to_arrays()),
        ("factors", model.factors.to_arrays()),
        ("blend", model.blend.weights),
        ("timing", model.timing.to_arrays() if model.timing else {}),
    ):
        arrays |= {f"{prefix}.{name}": array for name, array in part.items()}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("The model holds a value that is not finite.")
    np.savez(stored := io.BytesIO(), **arrays)
    return stored.getvalue()


def from_file(stored: Path | IO[bytes]) -> tuple[Model, Vocabulary]:
    """What `to_bytes` was given. Raises UnknownFormat for a model of a later release."""
    arrays = dict(np.load(stored))
    if not 1 <= arrays["format"] <= FORMAT:
        raise UnknownFormat(
            f"The model has format {arrays['format']}, and this release reads up to {FORMAT}. "
            "Upgrade PPSR, or tick Force under Train now, or run `ppsr train --force`."
        )

    def part(prefix: str) -> StoredArrays:
        names = (name for name in arrays if name.startswith(prefix))
        return {name.removeprefix(prefix): arrays[name] for name in names}

    model = Model(
        arrays["popularity"],
        Clusters.from_arrays(part("clusters.")),
        Factors.from_arrays(part("factors.")),
        Blend(part("blend.")),
        arrays["digests"],
        Vocabulary(arrays["rated"]),
        int(arrays.get("first_new", len(arrays["items"]))),
        Timing.from_arrays(part("timing.")) if part("timing.") else None,
        unpack_table("orders", arrays) if arrays["format"] > 1 else csr_array((0, 0)),
    )
    return model, Vocabulary.in_order(arrays["items"])
