"""A trained model as the bytes that the database keeps."""

import io
from pathlib import Path
from typing import IO, Any

import numpy as np

from ppsr.arrays import pack_json, part_of, unpack_json
from ppsr.item_models import pack_table, unpack_table
from ppsr.ranking import earlier_formats
from ppsr.ranking.model import SOURCES, Model
from ppsr.ranking.ranker import Ranker
from ppsr.vocabulary import Vocabulary


class UnknownFormat(ValueError):
    pass


# Of a stored model. Raise it with any change that an earlier release would misread.
FORMAT = 3


def to_bytes(model: Model, products: Vocabulary) -> bytes:
    """The model and its products' keys as an .npz file. Raises ValueError unless all is finite."""
    arrays: dict[str, Any] = {
        "format": np.array(FORMAT),
        "items": products.pks,
        "sources": pack_json([source.name for source in model.sources]),
        "kinds": pack_json(list(model.rankers)),
        "has_times": np.array(model.has_times),
        "first_new": np.array(model.first_new),
        **pack_table("orders", model.bought_together),
    }
    parts = {f"source {source.name}": source.to_arrays() for source in model.sources}
    parts |= {f"ranker {kind}": ranker.to_arrays() for kind, ranker in model.rankers.items()}
    for prefix, part in parts.items():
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
    products = Vocabulary.in_order(arrays["items"])
    if arrays["format"] < FORMAT:
        return earlier_formats.read(arrays), products
    # An app's own source may have been removed since, and the others serve without it.
    names = [name for name in unpack_json(arrays["sources"]) if name in SOURCES]
    kinds = unpack_json(arrays["kinds"])
    model = Model(
        [SOURCES[name].from_arrays(part_of(arrays, f"source {name}.")) for name in names],
        {kind: Ranker.from_arrays(part_of(arrays, f"ranker {kind}.")) for kind in kinds},
        bool(arrays["has_times"]),
        int(arrays["first_new"]),
        unpack_table("orders", arrays),
    )
    return model, products
