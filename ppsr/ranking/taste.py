"""All that is known about the person whom a list is for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np


def _no_items() -> np.ndarray:
    return np.zeros(0, dtype=np.int64)


@dataclass(frozen=True)
class Taste:
    """Items are positions in the model."""

    # The items with feedback, and how strongly it speaks for (or against) each.
    items: np.ndarray = field(default_factory=_no_items)
    strengths: np.ndarray = field(default_factory=_no_items)
    # The list from the exchange, best first.
    social: np.ndarray = field(default_factory=_no_items)
    # Their feature columns, for further sources.
    features: Mapping[str, Any] = field(default_factory=dict)

    @property
    def length(self) -> float:
        """The history's length in likes. Weaker feedback, such as a view, counts for less."""
        return float(self.strengths.clip(0, 1).sum())


Scorer = Callable[[Taste], np.ndarray]


@dataclass(frozen=True)
class FurtherSource:
    """A source that lives outside the model."""

    scorer: Scorer
    # Its weight with no history and with a long one, until training has measured it.
    prior: tuple[float, float]


Further = Mapping[str, FurtherSource]
NO_FURTHER: Further = MappingProxyType({})
