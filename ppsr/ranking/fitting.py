"""What training is given, and fitting a model's sources to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from threadpoolctl import threadpool_limits

from ppsr.arrays import Floats, Mask, Records
from ppsr.clustering.fitting import fit_clusters
from ppsr.clustering.views import ClusteringConfig, ItemContent
from ppsr.feedback import ACTION, EVENT, FeedbackConfig, Opinions, interpret, objections
from ppsr.item_models import EXTRA_CONFIDENCE, NO_FACTORS, Factors
from ppsr.popularity import NO_VOTES, Popularity, votes_of
from ppsr.ranking import fairness
from ppsr.ranking.model import Model, digests_of
from ppsr.ranking.products import Products, with_one_line_each
from ppsr.vocabulary import Vocabulary


@dataclass(frozen=True)
class TrainingData:
    """Users and items are named by their primary keys."""

    items: Vocabulary
    # In the order of `items`, without comments.
    contents: Sequence[ItemContent]
    opinions: Opinions
    # (user, item, text)
    comments: Sequence[tuple[int, int, str]] = ()
    # Those behind the opinions, by user and then time. Here alone, an item is its position.
    actions: Records = field(default_factory=lambda: np.zeros(0, ACTION))
    # The events behind the opinions that are against their items.
    against: Records = field(default_factory=lambda: np.zeros(0, EVENT))

    @classmethod
    def of(
        cls,
        items: Vocabulary,
        contents: Sequence[ItemContent],
        events: Records,
        config: FeedbackConfig,
        comments: Sequence[tuple[int, int, str]] = (),
    ) -> Self:
        """From feedback rows in the order in which they were stored."""
        opinions, actions = interpret(events, config)
        actions["item"] = items.positions(actions["item"])
        against = objections(events, opinions, config)
        return cls(items, contents, opinions, comments, fairness.of_usual_length(actions), against)

    def by_product(self, products: Products) -> Self:
        """With each product in the place of its variants, under the primary key of the first."""
        if len(products) == len(self.items):
            return self
        items = Vocabulary(self.items.pks[products.first_variants])
        contents = products.contents(self.items.pks, self.contents)
        held = products.opinions(self.opinions)
        actions, against = self.actions.copy(), self.against.copy()
        actions["item"] = products.of_item[actions["item"]]
        against["item"] = products.first_pks(against["item"])
        is_for = held.strengths[held.places(actions["user"], items.pks[actions["item"]])] > 0
        is_against = held.strengths[held.places(against["user"], against["item"])] < 0
        commented = products.first_pks(np.array([item for _, item, _ in self.comments], np.int64))
        comments = [
            (user, product, text)
            for (user, _, text), product in zip(self.comments, commented.tolist(), strict=True)
        ]
        actions = fairness.of_usual_length(with_one_line_each(actions[is_for]))
        return type(self)(items, [*contents.values()], held, comments, actions, against[is_against])

    def limited_to(self, actions: Records) -> Self:
        """As if only these of the actions had happened, and the objections of their time."""
        held, times = self.opinions, self.against["time"]
        first, last = actions["time"].min(initial=np.inf), actions["time"].max(initial=0)
        against = self.against[(times >= first) & (times <= last)]
        strengths = np.zeros(len(held.users))
        acted_on = held.places(actions["user"], self.items.pks[actions["item"]])
        np.maximum.at(strengths, acted_on, actions["strength"])
        objected_to = held.places(against["user"], against["item"])
        strengths[objected_to] = held.strengths[objected_to]
        earlier = replace(held, strengths=strengths, likings=held.likings * (strengths >= 1))
        earlier = earlier.where(strengths != 0)
        pairs = zip(earlier.users.tolist(), earlier.items.tolist(), strict=True)
        kept = set(pairs) if self.comments else set()
        comments = [comment for comment in self.comments if comment[:2] in kept]
        return replace(self, opinions=earlier, comments=comments, actions=actions, against=against)

    def without(self, users: Sequence[int]) -> Self:
        """As if these users had never come."""
        gone = set(users)
        return replace(
            self,
            opinions=self.opinions.where(~np.isin(self.opinions.users, users)),
            actions=self.actions[~np.isin(self.actions["user"], users)],
            against=self.against[~np.isin(self.against["user"], users)],
            comments=[comment for comment in self.comments if comment[0] not in gone],
        )

    def described(self) -> list[ItemContent]:
        """The contents, with each item's comments."""
        said = fairness.comments_by_item(self.comments)
        return [
            replace(content, comments=said[item]) if item in said else content
            for item, content in zip(self.items.pks.tolist(), self.contents, strict=True)
        ]

    def popularity(self) -> Popularity:
        """The votes that the opinions amount to."""
        actions = self.actions.copy()
        actions["item"] = self.items.pks[actions["item"]]
        return NO_VOTES.plus(votes_of(self.opinions, actions, self.against))

    def strengths(self) -> csr_array:
        """Users × items."""
        return self._matrix(self.opinions.strengths)

    def audience(self) -> csr_array:
        """Items × users, 1 for a like."""
        return self._matrix(self.opinions.likings > 0).T.tocsr()

    def _matrix(self, values: Floats | Mask) -> csr_array:
        users, rows = np.unique(self.opinions.users, return_inverse=True)
        cells = rows.astype(np.int32), self.items.positions(self.opinions.items).astype(np.int32)
        matrix = csr_array((values, cells), shape=(len(users), len(self.items)), dtype=np.float32)
        matrix.eliminate_zeros()
        return matrix


DIMENSIONS = 64
ITERATIONS = 10
REGULARISATION = 45.0
# This bounds a request's cost. Rarer items are reached through their cluster neighbours.
MOST_ITEMS = 25_000
FEWEST_USERS = 2


def fit_factors(strengths: csr_array, seed: int) -> Factors:
    """`strengths` is users × items, negative where the user is against the item."""
    # Imported here, so that only the workers that train pay for it.
    from implicit.cpu.als import AlternatingLeastSquares

    audience = (strengths > 0).sum(axis=0)
    most_liked = np.argsort(-audience, kind="stable")[:MOST_ITEMS]
    items = Vocabulary.of(most_liked[audience[most_liked] >= FEWEST_USERS])
    if not len(items):
        return NO_FACTORS
    confidences = csr_matrix(strengths[:, items.pks], dtype=np.float32)
    confidences.eliminate_zeros()
    confidences.data = np.sign(confidences.data) + EXTRA_CONFIDENCE * confidences.data
    # At full strength it would shrink the factors of a small service to nothing.
    regularisation = min(REGULARISATION, float(np.sqrt(audience[items.pks].sum())) / 2)
    # The library runs its own threads, and asks that BLAS does not.
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(
            DIMENSIONS, regularisation, iterations=ITERATIONS, random_state=seed
        )
        als.fit(confidences, show_progress=False)
    return Factors(items, als.item_factors, regularisation)


def fit_sources(
    data: TrainingData,
    config: ClusteringConfig,
    progress: Callable[[float], None] = lambda share: None,
) -> Model:
    """A model whose blend is still the prior. `progress` is told the share of the work done."""
    strengths = data.strengths()
    audience = data.audience()
    clusters = fit_clusters(data.described(), audience, config, lambda done: progress(0.8 * done))
    return Model(
        data.popularity().overall(data.items),
        clusters,
        fit_factors(strengths, config.seed),
        digests=digests_of(data.contents),
        rated=Vocabulary.of(data.items.positions(np.unique(data.opinions.items))),
        first_new=len(data.items),
    )
