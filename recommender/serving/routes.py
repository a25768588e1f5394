"""How the lists that are not ranked by the blend score their items."""

import time
from collections.abc import Sequence

import numpy as np

from ppsr.arrays import Positions
from ppsr.feedback import Taste
from ppsr.item_models import NOTHING, Sparse, sum_rows
from ppsr.ranking.blends import CLUSTER, POPULAR, TRENDING
from ppsr.ranking.timing import REPEAT, TOGETHER, how_due
from ppsr_party import batching
from recommender.serving import upkeep
from recommender.serving.live_model import LiveModel
from recommender.serving.requests import BadRequest, ListRequest, Scored
from recommender.serving.visitors import item_pks


def _subjects(live: LiveModel, request: ListRequest) -> list[int]:
    if not len(found := live.items.known_positions(item_pks(request.item_ids))):
        raise BadRequest("unknown_item", "There is no item with that id.")
    return list(found.tolist())


def similar(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    subjects = _subjects(live, request)
    item = subjects[0]
    is_placed = item < live.model.size
    model = live.model if is_placed else batching.aside(lambda: upkeep.model_with(live, item))
    near = model.similar(item) if model else NOTHING
    # A newer model may have items that this request does not know of.
    known = near.items < len(live.items)
    scores = {CLUSTER: Sparse(near.items[known], near.values[known])}
    return Scored(scores, fill=False, subjects=subjects)


def bought_together(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    subjects, table = _subjects(live, request), live.model.bought_together
    rows = np.array([item for item in subjects if item < table.shape[0]], np.intp)
    scores = sum_rows(table, rows, np.ones(len(rows)))
    return Scored({TOGETHER: scores}, fill=False, subjects=subjects)


def buy_again(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    scores = np.zeros(len(live.items), np.float32)
    items, due = how_due(taste.actions, live.model.timing, time.time())
    scores[items] = due
    return Scored({REPEAT: scores}, fill=False)


def popular(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    return Scored({POPULAR: np.pad(live.model.popularity, (0, len(live.items) - live.model.size))})


def trending(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    assert request.days
    return Scored({TRENDING: live.trending(request.days)}, fill=False)


def main_subjects(live: LiveModel, subjects: Sequence[int], items: Positions) -> Positions:
    """For each item, which of those that the list is about did most for it."""
    table = live.model.bought_together
    if len(subjects) == 1:
        return np.full(len(items), subjects[0])
    known = np.array([each for each in subjects if each < table.shape[0]])
    return np.asarray(known[table[known][:, items].toarray().argmax(axis=0)])


SCORERS = {
    "similar-items": similar,
    "bought-together": bought_together,
    "buy-again": buy_again,
    "popular-items": popular,
    "trending-items": trending,
}
