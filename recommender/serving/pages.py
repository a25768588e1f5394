"""From scores to one page of items with titles and reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppsr.ranking.picks import Pick, Scores, best
from ppsr.ranking.taste import Taste
from recommender.selectors import visible_names
from recommender.serving import live as live_model
from recommender.serving.filters import Filters
from recommender.serving.lists import Scored
from recommender.serving.live import Live
from recommender.serving.reasons import explain


@dataclass(frozen=True)
class Entry:
    key: int
    item_id: str
    title: str
    score: float
    source: str
    reason: str


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    has_more: bool


def page(
    live: Live, scored: Scored, taste: Taste, filters: Filters, n: int, shown: Sequence[int] = ()
) -> Page:
    """The best `n` items apart from those `shown` (by key) on earlier pages."""
    allowed = filters.allowed(live, taste)
    allowed[live.items.known_positions(shown)] = False
    if scored.subject is not None:
        allowed[scored.subject] = False
    while True:
        picks = _best(scored, taste, allowed, n + 1)
        causes = [_cause(live, scored, taste, pick) for pick in picks[:n]]
        keys = live.items.ids[[pick.item for pick in picks]].tolist()
        names = visible_names(keys + [cause for cause in causes if cause])
        if all(key in names for key in keys):
            break
        allowed &= live_model.without_deleted(live).visible
    entries = []
    for pick, key, cause in zip(picks, keys, causes, strict=False):
        item_id, title = names[key]
        reason = explain(pick.source, names[cause][1] if cause in names else None)
        entries.append(Entry(key, item_id, title, round(pick.score, 6), pick.source, reason))
    return Page(entries, has_more=len(picks) > n)


def _best(scored: Scored, taste: Taste, allowed: np.ndarray, n: int) -> list[Pick]:
    disliked = taste.items[(taste.strengths < 0) & allowed[taste.items]]
    scores = _demoted(scored.scores, disliked) if len(disliked) else scored.scores
    if (among := scored.among) is None:
        return best(scores, allowed, n, fill=scored.fill)
    scores = {source: added[among] for source, added in scores.items()}
    picks = best(scores, allowed[among], n, fill=scored.fill)
    return [replace(pick, item=int(among[pick.item])) for pick in picks]


def _demoted(scores: Scores, disliked: np.ndarray) -> Scores:
    """Where seen items are shown, those that the user is against come last."""
    demoted = {source: added.copy() for source, added in scores.items()}
    for added in demoted.values():
        added[disliked] = min(added.min(), 0) - 1
    return demoted


def _cause(live: Live, scored: Scored, taste: Taste, pick: Pick) -> int | None:
    """The key of the item that the pick's reason names."""
    cause = scored.subject
    if cause is None:
        cause = live.model.because(taste, pick.item, pick.source)
    return None if cause is None else int(live.items.ids[cause])
