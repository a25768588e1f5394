"""How the lists that are not ranked by the blend score their items."""

import time
from collections.abc import Sequence

import numpy as np

from ppsr.feedback import Taste
from ppsr.item_models import sum_rows
from ppsr.ranking.model import POPULAR, TRENDING
from ppsr.ranking.timing import REPEAT, TOGETHER, how_due
from ppsr_party.records import revisions
from recommender.serving import tallies
from recommender.serving.live_model import LiveModel
from recommender.serving.requests import BadRequest, ListRequest, Scored
from recommender.serving.visitors import item_pks
from recommender.tables import PEOPLE


def _subjects(live: LiveModel, request: ListRequest) -> list[int]:
    if not len(found := live.items.known_positions(item_pks(request.item_ids))):
        raise BadRequest("unknown_item", "There is no item with that id.")
    return list(found.tolist())


def similar(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    subjects = _subjects(live, request)
    return Scored(live.model.similar(subjects[0]), fill=False, subjects=subjects)


def bought_together(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    subjects, table = _subjects(live, request), live.model.bought_together
    rows = np.array([item for item in subjects if item < table.shape[0]], np.intp)
    scores = sum_rows(table, rows, np.ones(len(rows)), len(live.items))
    return Scored({TOGETHER: scores}, fill=False, subjects=subjects)


def buy_again(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    scores = np.zeros(len(live.items))
    items, due = how_due(taste.actions, live.model.timing, time.time())
    scores[items] = due
    return Scored({REPEAT: scores}, fill=False)


def popular(live: LiveModel, request: ListRequest, taste: Taste) -> Scored:
    totals = tallies.over(request.days).totals(live.items, revisions.current()[PEOPLE])
    return Scored({TRENDING if request.days else POPULAR: totals}, fill=not request.days)


def main_subject(live: LiveModel, subjects: Sequence[int], item: int) -> int:
    """Of the items that a list is about, the one that did most for this item."""
    table = live.model.bought_together
    if len(subjects) == 1:
        return subjects[0]
    return max((each for each in subjects if each < table.shape[0]), key=lambda s: table[s, item])


SCORERS = {
    "similar-items": similar,
    "bought-together": bought_together,
    "buy-again": buy_again,
    "popular-items": popular,
    "trending-items": popular,
}
