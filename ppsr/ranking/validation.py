"""Cross-validation: models that have not seen some users, and what those users show."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ppsr.clustering.content import ClusteringConfig
from ppsr.ranking.blend import LENGTHS, PRIOR, Blend
from ppsr.ranking.data import TrainingConfig, TrainingData
from ppsr.ranking.fitting import fit_sources
from ppsr.ranking.holdout import HeldOut, deal
from ppsr.ranking.model import Model
from ppsr.ranking.picks import POPULAR, SOCIAL
from ppsr.ranking.taste import Further
from ppsr.ranking.weighing import Pools, pick_weights
from ppsr.vocabulary import Vocabulary

# Folds are added until they hold out the first number of users. None holds out over the second.
ENOUGH_USERS = 600
MOST_USERS = 1000
# An exchange is costly, so there is one for every so many linked users, and first for those with
# enough likes to tell a good list from a bad one.
LINKED_PER_EXCHANGE = 10
TELLING_LIKES = 5

CASES = ("without_a_social_list", "with_a_social_list")
# Tables by name, each with a row for every history length. It is fit for JSON.
Figures = dict[str, dict[str, dict[str, float | None]]]


class Fold(NamedTuple):
    model: Model
    held_out: HeldOut


@dataclass(frozen=True)
class Validation:
    items: Vocabulary
    folds: Sequence[Fold]
    config: TrainingConfig

    @classmethod
    def fit(
        cls,
        data: TrainingData,
        config: TrainingConfig,
        progress: Callable[[float], None] = lambda share: None,
    ) -> Self:
        groups: list[np.ndarray] = []
        likers = np.unique(data.opinions.users[data.opinions.likings > 0])
        for users in deal(likers, config.seed):
            if len(users) and sum(map(len, groups)) < ENOUGH_USERS:
                groups.append(users[:MOST_USERS])
        # Which cluster an item is in barely changes its neighbours, and is slow to find.
        clustering = ClusteringConfig(clusters=1, seed=config.seed, max_iterations=1)
        folds: list[Fold] = []
        for users in groups:
            progress(len(folds) / len(groups))
            model = fit_sources(data.without(users.tolist()), clustering)
            folds.append(Fold(model, HeldOut.of(users, data.opinions, config.seed)))
        return cls(data.items, folds, config)

    @property
    def users(self) -> list[int]:
        return [user for fold in self.folds for user in fold.held_out.likes]

    def users_to_exchange(self, linked: Collection[int]) -> list[int]:
        likes = {u: len(items) for fold in self.folds for u, items in fold.held_out.likes.items()}
        users = sorted(filter(linked.__contains__, likes), key=lambda u: likes[u] < TELLING_LIKES)
        return users[: min(self.config.exchanges, len(linked) // LINKED_PER_EXCHANGE)]

    def weigh(
        self,
        social: Mapping[int, Iterable[int]],
        features: Mapping[int, Mapping[str, Any]],
        further: Further,
    ) -> tuple[Blend, Figures]:
        """The blend, and its weights and precision at each history length."""
        prior = PRIOR.including(further).weights
        names, priors = list(prior), np.array(list(prior.values()))
        told = [replace(fold.held_out, social=social, features=features) for fold in self.folds]
        picked = []
        figures: Figures = defaultdict(dict)
        for length, start in zip(LENGTHS, priors.T, strict=True):
            asked = [
                (fold.model, question)
                for fold, held_out in zip(self.folds, told, strict=True)
                for question in held_out.questions(self.items, length)
            ]
            pools = Pools.of(asked, names, further)
            picked.append(weights := pick_weights(pools, names, start))
            listed = pools.heard(names.index(SOCIAL))
            for case, judged, mix in zip(CASES, (pools, listed), weights, strict=True):
                shares = dict(zip(names, mix.round(3).tolist(), strict=True))
                figures[f"weights_{case}"][f"likes_{length}"] = shares
                figures[f"validation_{case}"][f"likes_{length}"] = {
                    "users": len(judged.scores),
                    "precision": _precision(judged, mix),
                    "popularity_alone": _precision(judged, np.array(names) == POPULAR),
                }
        return Blend(dict(zip(names, np.array(picked).T, strict=True))), dict(figures)


def _precision(pools: Pools, weights: np.ndarray) -> float | None:
    hits = pools.hits(weights)[:, :10]
    return round(float(hits.mean()), 4) if len(hits) else None
