"""One member's scores from the pooled model, and the paths in the graph that explain them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from ppsr.arrays import Mask, Positions
from ppsr.federation.codes import CODE, Keys, Label, positions
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.pooled import Inference, PooledModel
from ppsr.federation.terms import Feature, FederationError, Terms
from ppsr.feedback import Taste
from ppsr.ranking.scores import top
from ppsr.ranking.sources.further import FurtherSource

# From features; from features and likes; and from features by the network.
GROUPS, POOLED, MUKGCN = SOURCES = ("groups", "pooled", "mukgcn")

AUDIENCES_KEPT = 512
# A longer history counts only as much as one of this length.
MOST_LIKES = 50


@dataclass(frozen=True)
class Path:
    """How the graph leads from a user to an item: through one of their likes, or a feature."""

    liked: int | None = None
    feature: Feature | None = None


class Scoring:
    """Scores over the positions in `PooledModel.items`.

    Every score estimates the chance that the user likes the item.
    """

    def __init__(self, model: PooledModel, terms: Terms, keys: Keys, own: Mask) -> None:
        """`own` marks the items that this member's users can give feedback on."""
        self._model, self._terms, self._keys = model, terms, keys
        self._core_rates = model.rates[model.core]
        self._in_core = np.full(len(model.items), -1)
        self._in_core[model.core] = np.arange(len(model.core))
        self._inference = Inference(model.directions, self._core_rates, own[model.core])
        if model.network:
            self._chances = lru_cache(AUDIENCES_KEPT)(Network.decode(model.network).chances)

    def scores(self, source: str, taste: Taste) -> np.ndarray:
        """One source's score for every item."""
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
        """For each core item."""
        columns = self._in_core[taste.items]
        likes = np.zeros(len(self._core_rates), dtype=np.float32)
        likes[columns[columns >= 0]] = taste.strengths[columns >= 0].clip(0, 1)
        return likes * MOST_LIKES / max(float(likes.sum()), MOST_LIKES)


# Each source's share of the federation's weight, with no history and with a long one.
SHARES = {GROUPS: (0.1, 0.0), POOLED: (0.8, 1.0), MUKGCN: (0.1, 0.0)}
# The federation's weight, where the member's own sources have 1 between them.
LEAST_WEIGHT, MOST_WEIGHT = 0.25, 8.0
# With about this many users, noise is half of the error in the item–item edges.
NOISY_TASTE_USERS = 30_000


class Offer(NamedTuple):
    """An item that only other members have."""

    member: str
    label: Label
    score: float
    path: Path


class Catalogue:
    """The pooled model laid over one member's catalogue. Items are positions in that catalogue."""

    def __init__(
        self, model: PooledModel, member: str, terms: Terms, keys: Keys, places: Positions
    ) -> None:
        """`places` has each of the member's items' position in the model, or -1."""
        self._model, self._keys, self._places = model, keys, places
        self._known = np.flatnonzero(places >= 0)
        self._own = np.isin(np.arange(len(model.items)), places)
        self._others = np.array(model.members) != member
        self._scoring = Scoring(model, terms, keys, self._own)

    def sources(self) -> dict[str, FurtherSource]:
        """The federation's sources for the blend, each with its weight before training."""
        cold, warm = self._weights()
        return {
            name: FurtherSource(partial(self.scores, name), (cold * first, warm * last))
            for name, (first, last) in SHARES.items()
            if self._model.network or name != MUKGCN
        }

    def scores(self, source: str, taste: Taste) -> np.ndarray:
        scores = np.zeros(len(self._places), dtype=np.float32)
        pooled = self._scoring.scores(source, self._in_model(taste))
        scores[self._known] = pooled[self._places[self._known]]
        return scores

    def path(self, source: str, taste: Taste, item: int) -> Path:
        place = int(self._places[item])
        return self._path(source, taste, place) if place >= 0 else Path()

    def elsewhere(self, taste: Taste, n: int, source: str = POOLED) -> list[Offer]:
        """The best `n` of the items that only other members have."""
        scores = self._scoring.scores(source, self._in_model(taste))
        offered = np.array(list(self._offered), dtype=np.int64)
        return [
            Offer(*self._offered[place], float(scores[place]), self._path(source, taste, place))
            for place in offered[top(scores[offered], n, above=0)].tolist()
        ]

    def _weights(self) -> tuple[float, float]:
        """The others' users for each of our own, counting a member by how much it has in common.

        The first is for a user with no history. The second is for one with a long history, and
        allows for the noise on the item–item edges. A small member has too few users to find these
        out by training.
        """
        model = self._model
        rates = model.rates * self._own
        in_common = model.holds @ rates / (rates.sum() or 1)
        theirs = (model.users * in_common)[self._others].sum()
        ours = model.users[~self._others].sum()
        worth = np.array([theirs, theirs**2 / (theirs + NOISY_TASTE_USERS)]) / max(ours, 1)
        cold, warm = worth.clip(LEAST_WEIGHT, MOST_WEIGHT).tolist()
        return cold, warm

    def _in_model(self, taste: Taste) -> Taste:
        places = self._places[taste.items]
        return Taste(places[places >= 0], taste.strengths[places >= 0], features=taste.features)

    def _path(self, source: str, taste: Taste, place: int) -> Path:
        path = self._scoring.path(source, self._in_model(taste), place)
        if path.liked is None:
            return path
        strengths = taste.strengths * (self._places[taste.items] == path.liked)
        return replace(path, liked=int(taste.items[strengths.argmax()]))

    @cached_property
    def _offered(self) -> dict[int, tuple[str, Label]]:
        """By position in the model. Of several members with an item, the largest shows it."""
        model, offered = self._model, {}
        for row in np.argsort(model.users, kind="stable"):
            places = np.flatnonzero(model.holds[row] & ~self._own & self._others[row]).tolist()
            with suppress(FederationError):
                labels = self._keys.unseal(model.labels[row])
                for place, code in zip(places, model.items[places].tolist(), strict=True):
                    if code in labels:
                        offered[place] = model.members[row], labels[code]
        return offered
