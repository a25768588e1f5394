"""Items' own embeddings as sparse rows, so that they are a view like any other.

Some of the embeddings serve as anchors, and an item's terms are the anchors nearest to it. That
follows "Large Graph Construction for Scalable Semi-Supervised Learning" (Liu, He and Chang).
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from ppsr.arrays import Floats
from ppsr.clustering.matrices import put_rows, strongest, unit_rows

MOST_ANCHORS = 4096
# An item takes one in so many anchors, within these bounds. With more, all would share some.
NEAREST_ONE_IN, FEWEST_NEAREST, MOST_NEAREST = 25, 3, 32
_AT_ONCE = 1000


def packed(embedding: Sequence[float] | Floats) -> bytes:
    """Its direction, in the form that `ItemContent` holds. One of all zeros has none."""
    vector = np.asarray(embedding, float)
    length = np.linalg.norm(vector)
    return (vector / length).astype(np.float32).tobytes() if length else b""


def usual_size(embeddings: Iterable[bytes]) -> int:
    """In bytes. Embeddings of another size come from another model, and cannot be compared."""
    sizes = Counter(len(each) for each in embeddings if each)
    return max(sizes, key=sizes.__getitem__, default=0)


def left_out(embeddings: Sequence[bytes]) -> str:
    """Says how many are not of the usual size, if any are."""
    size = usual_size(embeddings)
    count = sum(len(each) not in (0, size) for each in embeddings)
    numbers = size // np.float32().nbytes
    if not count:
        return ""
    return f"Most embeddings have {numbers:,} numbers. {count:,} that do not were left out."


@dataclass(frozen=True, eq=False)
class Anchors:
    """`vectors` are directions from the `centre`, as some models put all items close together."""

    centre: Floats
    vectors: Floats

    @classmethod
    def among(cls, embeddings: Sequence[bytes]) -> Self | None:
        """None if no item has an embedding."""
        if not (size := usual_size(embeddings)):
            return None
        usable = [each for each in embeddings if len(each) == size]
        chosen = np.random.default_rng(0).permutation(len(usable))[:MOST_ANCHORS]
        vectors = _stacked([usable[index] for index in chosen.tolist()])
        return cls(vectors.mean(axis=0), _unit(vectors - vectors.mean(axis=0)))

    def encode(self, embeddings: Sequence[bytes]) -> csr_array:
        """A row of unit length for each. It is empty for one that is missing or of another size."""
        usable = [row for row, each in enumerate(embeddings) if len(each) == self.centre.nbytes]
        parts = [csr_array((0, len(self.vectors)), dtype=np.float32)]
        nearest = int(np.clip(len(self.vectors) // NEAREST_ONE_IN, FEWEST_NEAREST, MOST_NEAREST))
        for start in range(0, len(usable), _AT_ONCE):
            vectors = _stacked([embeddings[row] for row in usable[start : start + _AT_ONCE]])
            cosines = _unit(vectors - self.centre) @ self.vectors.T
            # An anchor weighs what it has over the first one that is not among the nearest.
            place = max(len(self.vectors) - nearest - 1, 0)
            floors = np.partition(cosines, place)[:, [place]].clip(min=1e-3)
            # The margin keeps the anchors of many items that have the very same embedding.
            weights = csr_array(np.maximum(cosines - floors + 1e-4, 0))
            parts.append(strongest(weights, nearest))
        rows = unit_rows(vstack(parts, format="csr"))
        return put_rows(rows, np.array(usable, np.int32), (len(embeddings), len(self.vectors)))


def _stacked(embeddings: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(embeddings), np.float32).reshape(len(embeddings), -1)


def _unit(vectors: Floats) -> Floats:
    """What is left of a vector at the very centre is rounding, and has no direction."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 1e-4, lengths, np.inf), np.float32)
