"""How the lists that are not ranked by the blend score their items. A taste here is in items."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppsr.arrays import Floats, Mask, Positions
from ppsr.feedback import Taste
from ppsr.item_models import Sparse, sum_rows
from ppsr.ranking.blends import CLUSTER, POPULAR, TRENDING
from ppsr.ranking.scores import ORDINARY, top, total
from ppsr.ranking.timing import REPEAT, TOGETHER, how_due
from recommender.serving.live_model import LiveModel
from recommender.serving.requests import BadRequest, ListRequest, Scored
from recommender.serving.visitors import item_pks

# This bounds the cost of looking past an item's neighbours. The newest products are compared.
MOST_COMPARED = 50_000
# `bought-together` falls back on the orders of so many similar products.
STAND_INS = 10


def subjects_of(live: LiveModel, request: ListRequest) -> list[int]:
    """The items that the list is about. Raises BadRequest if none of them exists."""
    if not len(found := live.items.known_positions(item_pks(request.item_ids))):
        raise BadRequest("unknown_item", "There is no item with that id.")
    return list(found.tolist())


def similar(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    subjects = subjects_of(live, request)
    products = _products_of(live, subjects)
    near = live.model.similar(products)
    scored = Scored({CLUSTER: near}, fill=False, subjects=subjects)

    def deeper(allowed: Mask) -> Scored:
        """Filters and hidden items may leave few neighbours, so the rest are compared too."""
        scores = near.dense(len(live.products))
        if live.model.clusters and len(products):
            is_wanted = np.zeros(len(scores), bool)
            is_wanted[live.products.of_item[allowed[: len(live.products.items)]]] = True
            others = np.flatnonzero(is_wanted & (scores <= 0))[-MOST_COMPARED:]
            alike = live.model.clusters.content_similarities(products.item(), others)
            # No similarity is over 1, so these come after every neighbour.
            scores[others] = alike * _lowest(scores)
        further = replace(scored, scores={CLUSTER: scores})
        return _with_fallback(live, further) if request.fallback else further

    return replace(scored, deeper=deeper)


def bought_together(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    subjects, table = subjects_of(live, request), live.model.bought_together
    products = np.unique(_products_of(live, subjects))

    def bought_with(products: Positions, weights: Floats) -> Sparse:
        is_trained = products < table.shape[0]
        return sum_rows(table, products[is_trained], weights[is_trained])

    def deeper(allowed: Mask) -> Scored:
        near = live.model.similar(products)
        nearest = top(near.values, STAND_INS, above=0)
        likely = bought_with(near.items[nearest], near.values[nearest])
        return _with_fallback(live, scored, likely.dense(len(live.products)))

    together = bought_with(products, np.ones(len(products)))
    scored = Scored({TOGETHER: together}, fill=False, subjects=subjects)
    return replace(scored, deeper=deeper) if request.fallback else scored


def buy_again(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    scores = np.zeros(len(live.items), np.float32)
    items, due = how_due(taste.actions, live.model.timing, live.products.of_item, time.time())
    scores[items] = due
    return Scored({REPEAT: scores}, fill=False, of_items=True)


def popular(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    return Scored({POPULAR: live.model.popularity})


def trending(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    assert request.days
    return Scored({TRENDING: live.trending(request.days)}, fill=False)


def main_subjects(live: LiveModel, subjects: Sequence[int], items: Positions) -> Positions:
    """For each item, which of those that the list is about did most for it."""
    if len(subjects) == 1:
        return np.full(len(items), subjects[0])
    table, of_item = live.model.bought_together, live.products.of_item
    placed = np.array([item for item in subjects if item < len(of_item)])
    trained = placed[of_item[placed] < table.shape[0]]
    return np.asarray(trained[table[of_item[trained]][:, of_item[items]].toarray().argmax(axis=0)])


def _products_of(live: LiveModel, items: Sequence[int]) -> Positions:
    of_item = live.products.of_item
    return of_item[[item for item in items if item < len(of_item)]]


def _with_fallback(live: LiveModel, scored: Scored, preferred: Floats | None = None) -> Scored:
    """Every other product follows: those `preferred` first, and then the most popular."""
    totals, votes = total(scored.scores, len(live.products)), live.model.popularity
    # From 0 to 1.
    merit = 0.5 + votes / (2 * np.abs(votes).max(initial=0) + 1)
    if preferred is not None and preferred.any():
        merit = np.where(preferred > 0, 1 + preferred / preferred.max(), merit)
    rest = np.where(totals > 0, 0, merit * _lowest(totals) / 4)
    return replace(scored, scores={**scored.scores, ORDINARY: rest}, fill=True)


def _lowest(scores: Floats) -> float:
    return float(scores.min(initial=1, where=scores > 0))


SCORERS = {
    "similar-items": similar,
    "bought-together": bought_together,
    "buy-again": buy_again,
    "popular-items": popular,
    "trending-items": trending,
}
