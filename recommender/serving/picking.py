"""From a visitor's taste to the items of one page, in their order."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.feedback import Taste
from ppsr.item_models import Sparse
from ppsr.ranking import timing
from ppsr.ranking.scores import FALLBACK, Pick, main_sources, top, total
from recommender.scenarios.rules import Rules
from recommender.serving import routes, scenarios
from recommender.serving.conditions import matching
from recommender.serving.live_model import LiveModel
from recommender.serving.requests import ListRequest, Scored
from recommender.serving.scenarios import BOOSTED, BURIAL, PINNED, Placement
from recommender.serving.visitors import Visitor, item_pks

# Each item's code, where 0 means none, and the most items with one code that a page may hold.
Cap = tuple[Integers, int]


def steered(live: LiveModel, taste: Taste) -> Taste:
    """The taste as the model takes it."""
    if live.model.size < len(live.items):
        taste = taste.within(live.model.size)
    return timing.in_visit(taste, time.time()) if live.model.timing else taste


def score(live: LiveModel, request: ListRequest, rules: Rules, taste: Taste) -> Scored:
    """`taste` is `steered`."""
    if scorer := routes.SCORERS.get(request.route):
        return scorer(live, request, taste)
    only = request.source or rules.source
    scores = live.model.scores(taste, only, live.further, rules.without_sources)
    if unplaced := len(live.items) - live.model.size:
        scores = {
            name: added if isinstance(added, Sparse) else np.pad(added, (0, unplaced))
            for name, added in scores.items()
        }
    scored = Scored(scores, fill=not request.source, are_logs=bool(live.model.timing and not only))
    if request.route == "rerank":
        return replace(scored, among=live.items.known_positions(item_pks(request.item_ids)))
    return scored


def eligible(live: LiveModel, request: ListRequest, rules: Rules) -> Mask:
    """The items that the filters let through, whoever the list is for."""
    mask = live.visible
    if request.category or request.attribute:
        mask = mask & matching(live, request.category, request.attribute)
    if rules.category or rules.attribute:
        mask = mask & scenarios.selected(live, rules)
    if request.exclude or rules.exclude:
        mask = mask & ~live.items.mask(item_pks([*request.exclude, *rules.exclude]))
    return mask


def pick(
    live: LiveModel,
    request: ListRequest,
    placement: Placement,
    visitor: Visitor,
    taste: Taste,
    scored: Scored,
    earlier: Positions,
    passing: Mask,
) -> tuple[list[Pick], bool]:
    """One page of the `passing` items, and whether any are left for another."""
    if placement.is_holdout:
        return [], False
    rules, n = placement.rules, request.n
    seen = taste.items if rules.seen_types is None else scenarios.seen(live, rules, visitor, taste)
    allowed = passing.copy()
    allowed[earlier] = allowed[list(scored.subjects)] = False
    if not request.include_seen:
        allowed[seen] = False
    if scored.among is not None:
        allowed &= live.items.mask(live.items.pks[scored.among])
    caps = scenarios.caps(live, rules) if rules.caps else []
    # The caller of `rerank` has chosen the items, so their variants all stay.
    if scored.among is None and (groups := live.groups()) is not None:
        caps.insert(0, (groups, 1))
        # An item that the user has may be shown again, but not its other variants.
        own = seen[allowed[seen]]
        _bar(allowed, groups, groups[seen])
        allowed[own] = True
        _bar(allowed, groups, groups[[*earlier, *scored.subjects, *taste.recent]])
    pins = scenarios.pins(live, rules, allowed, len(earlier)) if rules.pins else {}

    totals = total(scored.scores, len(allowed))
    pinned = {place: Pick(item, float(totals[item]), PINNED) for place, item in pins.items()}
    allowed[list(pins.values())] = False
    np.putmask(totals, ~allowed if scored.fill else ~allowed | (totals <= 0), -np.inf)
    # Where seen items are shown, those that the user is against come last.
    disliked = taste.items[taste.strengths < 0]
    if rules.boosts or rules.rotation or allowed[disliked].any():
        # Buried items keep their order only in double precision.
        totals = totals.astype(float)
    totals[disliked] -= 2 * BURIAL
    lifted: set[int] = set()
    if rules.boosts or rules.rotation:
        lifted = scenarios.adjust(totals, live, placement, visitor, n, are_logs=scored.are_logs)

    on_page = [item for place, item in pins.items() if place < n]
    chosen, has_more = _choose(totals, n - len(on_page), caps, scored.among, on_page)
    labels = dict.fromkeys(disliked.tolist(), FALLBACK) | dict.fromkeys(lifted, BOOSTED)
    sources = main_sources(scored.scores, np.array(list(chosen), np.intp))
    picks = [
        Pick(item, value, labels.get(item, source))
        for (item, value), source in zip(chosen.items(), sources, strict=True)
    ]
    for place in sorted(pinned):
        if place < n or (not has_more and len(picks) < n):
            picks.insert(place, pinned.pop(place))
    return picks, has_more or bool(pinned)


def _bar(allowed: Mask, codes: Integers, barred: Integers) -> None:
    if barred.any():
        allowed &= ~np.isin(codes, barred[barred > 0], kind="table")


def _choose(
    totals: Floats, n: int, caps: Sequence[Cap], among: Positions | None, placed: Sequence[int]
) -> tuple[dict[int, float], bool]:
    """The best `n` items that fit under the caps beside those `placed`, and if there are more."""
    if among is not None:
        totals = totals[among]
    counts = [Counter(codes[list(placed)].tolist()) for codes, _ in caps]
    chosen: dict[int, float] = {}
    wanted, has_more = (n + 1) * (4 if caps else 1), False
    while True:
        found = top(totals, wanted)
        items = found if among is None else among[found]
        ranked = zip(items.tolist(), totals[found].tolist(), strict=True)
        if not caps:
            return dict(list(ranked)[:n]), len(found) > n
        for item, value in ranked:
            if len(chosen) == n:
                return chosen, True
            own = [int(codes[item]) for codes, _ in caps]
            if all(
                not c or count[c] < cap[1] for c, count, cap in zip(own, counts, caps, strict=True)
            ):
                chosen[item] = value
                for code, count in zip(own, counts, strict=True):
                    count[code] += 1
            else:
                has_more = True
        if len(found) < wanted:
            return chosen, has_more
        totals[found] = -np.inf
        for (codes, most), count in zip(caps, counts, strict=True):
            full = [code for code, items in count.items() if code and items >= most]
            totals[np.isin(codes if among is None else codes[among], full)] = -np.inf
