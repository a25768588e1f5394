"""From the sources' signals to the log of an item's odds of being wanted. `learning` fits it.

A ranker is a weighted sum of the signals. Where there were enough questions, a small hidden layer
is added to that, so that one signal can change what another means.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ppsr.arrays import Floats, StoredArrays, pack_json, unpack_json
from ppsr.ranking.context import FACTS
from ppsr.ranking.sources.base import Source

# The name of a source, and that of one of its signals.
Signal = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Ranker:
    """For one kind of question. Its first unit is the weighted sum, and the others are hidden.

    Attributes:
        weights: For each signal that was weighed, its weight in each unit.
        of_facts: Units × the context's facts, with a last column that is always added.
        output: The weight of each hidden unit in the score.
        without: The sources that did not earn their cost for this kind, and are not consulted.
        is_fitted: False if it has only priors, or the weights of an earlier release.
    """

    weights: Mapping[Signal, Floats] = field(default_factory=dict)
    of_facts: Floats = field(default_factory=lambda: np.zeros((1, FACTS + 1), np.float32))
    output: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    without: tuple[str, ...] = ()
    is_fitted: bool = False

    def matrix(self, source: Source, kind: str) -> Floats:
        """Units × the source's signals. A signal that was never weighed has its prior."""
        priors = source.priors(kind)
        matrix = np.zeros((len(self.of_facts), len(priors)), np.float32)
        matrix[0] = list(priors.values())
        for column, signal in enumerate(priors):
            if (source.name, signal) in self.weights:
                matrix[:, column] = self.weights[source.name, signal]
        return matrix

    def leaving_out(self, sources: Collection[str]) -> Self:
        """A copy that does not consult those sources."""
        weights = {key: each for key, each in self.weights.items() if key[0] not in sources}
        return replace(self, weights=weights, without=tuple(sorted({*self.without, *sources})))

    def start(self, facts: Floats) -> Floats:
        """Each unit's sum before any source adds to it, as a column."""
        return np.asarray(self.of_facts[:, :-1] @ facts + self.of_facts[:, -1])[:, None]

    def scores(self, sums: Floats) -> Floats:
        """From the sums of units × items. Further axes may come before those."""
        return np.asarray(sums[..., 0, :] + self.output @ np.maximum(sums[..., 1:, :], 0))

    def to_arrays(self) -> StoredArrays:
        """Plain numeric arrays for `np.savez`."""
        weights = np.array(list(self.weights.values()), np.float32)
        arrays = {"weights": weights, "of_facts": self.of_facts, "output": self.output}
        return arrays | {
            "signals": pack_json(list(self.weights)),
            "without": pack_json(self.without),
        }

    @classmethod
    def from_arrays(cls, arrays: StoredArrays) -> Self:
        """The inverse of `to_arrays`."""
        signals = map(tuple, unpack_json(arrays["signals"]))
        weights = dict(zip(signals, arrays["weights"], strict=True))
        without = tuple(unpack_json(arrays["without"]))
        return cls(weights, arrays["of_facts"], arrays["output"], without, is_fitted=bool(weights))
