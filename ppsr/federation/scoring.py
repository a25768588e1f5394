"""One member's scores from the pooled model. Items are positions in `PooledModel.items`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ppsr.federation.codes import CODE, Keys, positions
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.pooled import PooledModel
from ppsr.federation.tastes import Inference
from ppsr.federation.terms import Feature, Terms

GROUPS = "groups"
POOLED = "pooled"
MUKGCN = "mukgcn"
SOURCES = (GROUPS, POOLED, MUKGCN)

AUDIENCES_KEPT = 512

User = Mapping[str, Any]


class Scoring:
    """Every score estimates the chance that the user likes the item."""

    def __init__(self, model: PooledModel, terms: Terms, keys: Keys, own: np.ndarray) -> None:
        """`own` marks the items that this member's users can give feedback on."""
        self._model, self._terms, self._keys = model, terms, keys
        self._core_rates = model.rates[model.core]
        self._in_core = np.full(len(model.items), -1)
        self._in_core[model.core] = np.arange(len(model.core))
        self._inference = Inference(model.directions, self._core_rates, own[model.core])
        if model.network:
            self._chances = lru_cache(AUDIENCES_KEPT)(Network.decode(model.network).chances)

    def scores(self, source: str, user: User, liked: np.ndarray) -> np.ndarray:
        if source == MUKGCN:
            core = self._chances(tuple(self._coded(user)))
        elif source == GROUPS:
            core = self._by_features(user)
        else:
            core = self._by_features(user)
            taste = self._inference.taste(self._core_only(liked), core)
            core = core + self._model.directions @ taste.astype(np.float32)
        scores = self._model.rates.copy()
        scores[self._model.core] = np.maximum(core, 0)
        return scores

    def feature_behind(self, user: User, item: int) -> Feature | None:
        """Of the user's features with an edge to the item, the one that raises it most."""
        coded, column = self._coded(user), self._in_core[item]
        rows = positions(self._model.features, np.array(list(coded), CODE))
        raised = {
            feature: self._model.effects[row, column]
            for feature, row in zip(coded.values(), rows, strict=True)
            if row >= 0 and column >= 0 and self._model.has_edge[row, column]
        }
        best = max(raised, key=raised.__getitem__, default=None)
        return best if best and raised[best] > 0 else None

    def like_behind(self, liked: np.ndarray, item: int) -> int | None:
        """The liked item that raises this one most."""
        known, column = self._core_only(liked), self._in_core[item]
        if column < 0 or not len(known):
            return None
        certainty = self._inference.certainty(len(known))
        towards = np.linalg.solve(certainty, self._model.directions[column])
        raised = self._inference.evidence[known] @ towards
        return int(self._model.core[known[raised.argmax()]]) if raised.max() > 0 else None

    def _coded(self, user: User) -> dict[int, Feature]:
        return {self._keys.feature(feature): feature for feature in self._terms.features(user)}

    def _by_features(self, user: User) -> np.ndarray:
        rows = positions(self._model.features, np.array(list(self._coded(user)), CODE))
        return self._core_rates + self._model.effects[rows[rows >= 0]].sum(axis=0)

    def _core_only(self, items: np.ndarray) -> np.ndarray:
        found = self._in_core[items]
        return found[found >= 0]
