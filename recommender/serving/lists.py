"""The kinds of list. Each says how items are scored; `pages` does the rest."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
from django.db.models.functions import Exp, Least

from ppsr.ranking.model import Taste
from ppsr.ranking.picks import POPULAR, TRENDING, Scores
from ppsr_records import revisions
from recommender import sources
from recommender.models import Feedback
from recommender.selectors import epoch_seconds, sum_strengths
from recommender.serving.live import Live
from recommender.serving.visitors import item_keys
from recommender.tables import PEOPLE

DAY_SECONDS = 86_400


class UnknownItem(LookupError):
    pass


@dataclass(frozen=True)
class Scored:
    route: str
    scores: Scores
    # Whether items that nothing speaks for may fill the list.
    fill: bool = True
    # Limits the list to some items.
    among: np.ndarray | None = None
    # The item that the list is about, if it is about one.
    subject: int | None = None


def for_visitor(live: Live, taste: Taste, source: str | None = None) -> Scored:
    scores = live.model.scores(taste, only=source, further=sources.further(live.items))
    scores = _demote_disliked(scores, taste)
    return Scored("recommendations", scores, fill=source is None)


def reranked(live: Live, taste: Taste, item_ids: Sequence[str]) -> Scored:
    return Scored(
        "rerank", for_visitor(live, taste).scores, among=live.items.mask(item_keys(item_ids))
    )


def similar_to(live: Live, item_id: str) -> Scored:
    found = live.items.known_positions(item_keys([item_id]))
    if not len(found):
        raise UnknownItem(item_id)
    item = int(found[0])
    others = np.arange(len(live.items)) != item
    return Scored("similar-items", live.model.similar(item), fill=False, among=others, subject=item)


def popular(live: Live) -> Scored:
    """Popularity at the last training, plus the feedback that has been added since."""
    totals = live.model.popularity
    if live.version:
        totals = totals + _added_since_training(live, revisions.current()[PEOPLE])
    return Scored("popular-items", {POPULAR: totals})


def trending(live: Live, days: int) -> Scored:
    """Feedback of the last days, the oldest of which counts a twentieth as much as the newest."""
    next_minute = (int(time.time()) // 60 + 1) * 60
    totals = _recent(live, revisions.current()[PEOPLE], next_minute, days * DAY_SECONDS)
    return Scored("trending-items", {TRENDING: totals}, fill=False)


# `revision` is there to make these caches forget when feedback changes.
@lru_cache(maxsize=1)
def _added_since_training(live: Live, revision: int) -> np.ndarray:
    return sum_strengths(Feedback.objects.filter(pk__gt=live.last_feedback_id), live.items)


@lru_cache(maxsize=2)
def _recent(live: Live, revision: int, now: int, window: int) -> np.ndarray:
    # A clock that runs ahead is forgiven, but not a date that would trend for years.
    start, end = (datetime.fromtimestamp(at, UTC) for at in (now - window, now + DAY_SECONDS))
    decay = Exp(Least((epoch_seconds("timestamp") - now) * (3 / window), 0.0))
    return sum_strengths(Feedback.objects.filter(timestamp__range=(start, end)), live.items, decay)


def _demote_disliked(scores: Scores, taste: Taste) -> Scores:
    """Where seen items are shown, those that the user is against come last."""
    disliked = taste.items[taste.strengths < 0]
    if not len(disliked):
        return scores
    demoted = {source: added.copy() for source, added in scores.items()}
    for added in demoted.values():
        added[disliked] = added.min() - 1
    return demoted
