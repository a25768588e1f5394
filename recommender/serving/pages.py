"""From scores to one page of items with titles and reasons."""

from collections.abc import Sequence
from dataclasses import dataclass

from ppsr.ranking.model import Taste
from ppsr.ranking.picks import Pick, best
from recommender.models import Item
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
    if scored.among is not None:
        allowed &= scored.among
    while True:
        picks = best(scored.scores, allowed, n + 1, fill=scored.fill)
        causes = [_cause(live, scored, taste, pick) for pick in picks]
        keys = live.items.ids[[pick.item for pick in picks]].tolist()
        rows = Item.objects.filter(pk__in=keys + causes, hidden=False)
        names = {key: rest for key, *rest in rows.values_list("pk", "external_id", "title")}
        if all(key in names for key in keys):
            break
        allowed &= live_model.without_deleted(live).visible
    entries = []
    for pick, key, cause in zip(picks[:n], keys, causes, strict=False):
        item_id, title = names[key]
        reason = explain(pick.source, names[cause][1] if cause in names else None)
        entries.append(Entry(key, item_id, title, round(pick.score, 6), pick.source, reason))
    return Page(entries, has_more=len(picks) > n)


def _cause(live: Live, scored: Scored, taste: Taste, pick: Pick) -> int | None:
    """The key of the item that the pick's reason names."""
    cause = scored.subject
    if cause is None:
        cause = live.model.because(taste, pick.item, pick.source)
    return None if cause is None else int(live.items.ids[cause])
