"""One member's scores from the pooled model. Items are positions in `PooledModel.items`."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ppsr.federation.codes import CODE, Keys, positions
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.pooled import PooledModel
from ppsr.federation.tastes import Inference
from ppsr.federation.terms import LIKES_PER_USER, Feature, Terms
from ppsr.feedback import Taste

# From features; from features and likes; and from features by the network.
GROUPS, POOLED, MUKGCN = SOURCES = ("groups", "pooled", "mukgcn")

AUDIENCES_KEPT = 512


@dataclass(frozen=True)
class Path:
    """How the graph leads from a user to an item: through one of their likes, or a feature."""

    liked: int | None = None
    feature: Feature | None = None


class Scoring:
    """Every score estimates the chance that the item is among the likes that a user contributes."""

    def __init__(self, model: PooledModel, terms: Terms, keys: Keys, own: np.ndarray) -> None:
        """`own` marks the items that this member's users can give feedback on."""
        self._model, self._terms, self._keys = model, terms, keys
        self._core_rates = model.rates[model.core]
        self._in_core = positions(model.core, np.arange(len(model.items)))
        self._inference = Inference(model.directions, self._core_rates, own[model.core])
        if model.network:
            self._chances = lru_cache(AUDIENCES_KEPT)(Network.decode(model.network).chances)

    def scores(self, source: str, taste: Taste) -> np.ndarray:
        features = tuple(self._features(taste))
        if source == MUKGCN:
            core = self._chances(features)
        else:
            rows = self._rows(features)
            core = self._core_rates + self._model.effects[rows[rows >= 0]].sum(axis=0)
        if source == POOLED and (likes := self._likes(taste)).any():
            core = core + self._model.directions @ self._inference.taste(likes, core)
        scores = self._model.rates.copy()
        scores[self._model.core] = np.maximum(core, 0)
        return scores

    def path(self, source: str, taste: Taste, item: int) -> Path:
        """The like or the feature that raises the item most. It is empty if none does."""
        model, column = self._model, self._in_core[item]
        if column < 0:
            return Path()
        raised = {Path(): 0.0}
        features = self._features(taste)
        for feature, row in zip(features.values(), self._rows(tuple(features)), strict=True):
            if row >= 0 and model.has_edge[row, column]:
                raised[Path(feature=feature)] = model.effects[row, column]
        if source == POOLED and (likes := self._likes(taste)).any():
            support = self._inference.support(likes, model.directions[column])
            support[column] = 0
            raised[Path(liked=int(model.core[support.argmax()]))] = support.max()
        return max(raised, key=raised.__getitem__)

    def _features(self, taste: Taste) -> dict[int, Feature]:
        return {self._keys.feature(each): each for each in self._terms.features(taste.features)}

    def _rows(self, features: tuple[int, ...]) -> np.ndarray:
        return positions(self._model.features, np.array(features, CODE))

    def _likes(self, taste: Taste) -> np.ndarray:
        """For each core item. A long history counts as much as one that was contributed."""
        columns = self._in_core[taste.items]
        likes = np.zeros(len(self._core_rates), dtype=np.float32)
        likes[columns[columns >= 0]] = taste.strengths[columns >= 0].clip(0, 1)
        return likes * LIKES_PER_USER / max(float(likes.sum()), LIKES_PER_USER)
