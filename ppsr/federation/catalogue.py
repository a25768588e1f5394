"""The pooled model laid over one member's catalogue. Items are positions in that catalogue."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ppsr.federation.codes import Keys, Label
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import GROUPS, MUKGCN, POOLED, Path, Scoring
from ppsr.federation.terms import FederationError, Terms
from ppsr.feedback import Taste
from ppsr.ranking.model import FurtherSource, top

# Each source's share of the federation's weight, with no history and with a long one.
SHARES = {GROUPS: (0.1, 0.0), POOLED: (0.8, 1.0), MUKGCN: (0.1, 0.0)}
# The federation's weight, where the member's own sources have 1 between them.
LEAST_WEIGHT, MOST_WEIGHT = 0.25, 8.0


class Offer(NamedTuple):
    """An item that only other members have."""

    member: str
    label: Label
    score: float
    path: Path


class Catalogue:
    def __init__(
        self, model: PooledModel, member: str, terms: Terms, keys: Keys, places: np.ndarray
    ) -> None:
        """`places` has each of the member's items' position in the model, or -1."""
        self._model, self._keys, self._places = model, keys, places
        self._known = np.flatnonzero(places >= 0)
        self._own = np.isin(np.arange(len(model.items)), places)
        self._others = np.array(model.members) != member
        self._scoring = Scoring(model, terms, keys, self._own)

    def sources(self) -> dict[str, FurtherSource]:
        weight = self._weight()
        return {
            name: FurtherSource(partial(self.scores, name), (weight * first, weight * last))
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
        scores = self._scoring.scores(source, self._in_model(taste))
        offered = np.array(list(self._offered), dtype=np.int64)
        return [
            Offer(*self._offered[place], float(scores[place]), self._path(source, taste, place))
            for place in offered[top(scores[offered], n, above=0)].tolist()
        ]

    def _weight(self) -> float:
        """The others' users for each of our own, counting a member by how much it has in common.

        A small member has too few users to find this out by training.
        """
        model = self._model
        rates = model.rates * self._own
        in_common = model.holds @ rates / (rates.sum() or 1)
        theirs = (model.users * in_common)[self._others].sum()
        ours = model.users[~self._others].sum()
        return float(np.clip(theirs / max(ours, 1), LEAST_WEIGHT, MOST_WEIGHT))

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
