"""From scores to one page of items with titles and reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppsr.ranking.picks import Pick, Scores, best
from ppsr.ranking.taste import Taste
from recommender.selectors import visible_names
from recommender.serving import live as live_model
from recommender.serving.filters import Filters
from recommender.serving.lists import Scored
from recommender.serving.live import Live
from recommender.serving.reasons import built_in, explain
from recommender.sources import Offer, Reason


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
        reasons = [_reason(live, scored, taste, pick) for pick in picks[:n]]
        keys = live.items.ids[[pick.item for pick in picks]].tolist()
        names = visible_names(keys + _causes(live, reasons))
        if all(key in names for key in keys):
            break
        allowed &= live_model.without_deleted(live).visible
    entries = []
    for pick, key, why in zip(picks, keys, reasons, strict=False):
        item_id, title = names[key]
        reason = _worded(live, pick.source, why, names)
        entries.append(Entry(key, item_id, title, round(pick.score, 6), pick.source, reason))
    return Page(entries, has_more=len(picks) > n)


def elsewhere(live: Live, taste: Taste, n: int) -> list[tuple[Offer, str]]:
    """Other services' items, each with its reason in words."""
    offers = [offer for each in live.extensions for offer in each.elsewhere(taste, n)][:n]
    names = visible_names(_causes(live, [offer.reason for offer in offers]))
    return [(offer, _worded(live, offer.source, offer.reason, names)) for offer in offers]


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


def _reason(live: Live, scored: Scored, taste: Taste, pick: Pick) -> Reason:
    for extension in live.extensions:
        if pick.source in extension.sources:
            return extension.reason(pick.source, taste, pick.item)
    cause = scored.subject
    if cause is None:
        cause = live.model.because(taste, pick.item, pick.source)
    return built_in(pick.source, cause)


def _causes(live: Live, reasons: Sequence[Reason]) -> list[int]:
    """The keys of the items that these reasons name."""
    return [int(live.items.ids[reason.cause]) for reason in reasons if reason.cause is not None]


def _worded(live: Live, source: str, reason: Reason, names: Mapping[int, tuple[str, str]]) -> str:
    titles = (names[key][1] for key in _causes(live, [reason]) if key in names)
    return explain(source, reason, next(titles, None))
