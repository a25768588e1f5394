"""The kinds of list. Each says how items are scored; `pages` does the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppsr.ranking.picks import POPULAR, TRENDING, Scores
from ppsr.ranking.taste import Taste
from ppsr_party.records import revisions
from recommender import sources
from recommender.selectors import item_keys
from recommender.serving import tallies
from recommender.serving.live import Live
from recommender.tables import PEOPLE


class UnknownItem(LookupError):
    pass


@dataclass(frozen=True)
class Scored:
    route: str
    scores: Scores
    # Whether items that nothing speaks for may fill the list.
    fill: bool = True
    # Limits the list to these positions. Their order settles ties.
    among: np.ndarray | None = None
    # The item that the list is about, if it is about one.
    subject: int | None = None


def for_visitor(live: Live, taste: Taste, source: str | None = None) -> Scored:
    scores = live.model.scores(taste, only=source, further=sources.merged(live.extensions))
    return Scored("recommendations", scores, fill=source is None)


def reranked(live: Live, taste: Taste, item_ids: Sequence[str]) -> Scored:
    among = live.items.known_positions(item_keys(item_ids))
    return Scored("rerank", for_visitor(live, taste).scores, among=among)


def similar_to(live: Live, item_id: str) -> Scored:
    found = live.items.known_positions(item_keys([item_id]))
    if not len(found):
        raise UnknownItem(item_id)
    item = int(found[0])
    return Scored("similar-items", live.model.similar(item), fill=False, subject=item)


def popular(live: Live) -> Scored:
    return Scored("popular-items", {POPULAR: _totals(live, None)})


def trending(live: Live, days: int) -> Scored:
    return Scored("trending-items", {TRENDING: _totals(live, days)}, fill=False)


def _totals(live: Live, days: int | None) -> np.ndarray:
    return tallies.over(days).totals(live.items, revisions.current()[PEOPLE])
