"""From a visitor's taste to the items of one page, in their order."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.feedback import Taste
from ppsr.ranking import timing
from ppsr.ranking.blends import SOCIAL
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


def model_input(live: LiveModel, taste: Taste) -> Taste:
    """A taste in items, as the model takes it."""
    taste = live.products.taste(taste)
    return timing.in_visit(taste, time.time()) if live.model.timing else taste


def score(live: LiveModel, request: ListRequest, rules: Rules, taste: Taste) -> Scored:
    if scorer := routes.SCORERS.get(request.route):
        return scorer(live, request, taste)
    only = request.source or rules.source
    if SOCIAL in rules.without_sources:
        taste = replace(taste, social=taste.social[:0])
    further = live.products.sources(live.further, taste.within(len(live.products.items)))
    scores = live.model.scores(model_input(live, taste), only, further, rules.without_sources)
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
    allowed = _allowed(live, request, placement.rules, visitor, taste, scored, earlier, passing)
    page = partial(_page, live, request, placement, visitor, taste, len(earlier))
    picks, has_more = page(scored, allowed.copy() if scored.deeper else allowed)
    if scored.deeper and (len(picks) < request.n or not has_more):
        return page(scored.deeper(allowed), allowed)
    return picks, has_more


def _allowed(
    live: LiveModel,
    request: ListRequest,
    rules: Rules,
    visitor: Visitor,
    taste: Taste,
    scored: Scored,
    earlier: Positions,
    passing: Mask,
) -> Mask:
    """The `passing` items that this visitor may be shown on this page."""
    seen = taste.items if rules.seen_types is None else scenarios.seen(live, rules, visitor, taste)
    allowed = passing.copy()
    allowed[earlier] = allowed[list(scored.subjects)] = False
    if not request.include_seen:
        allowed[seen] = False
    if scored.among is not None:
        # The caller of `rerank` has chosen the items, so their variants all stay.
        return allowed & live.items.mask(live.items.pks[scored.among])
    if (groups := live.groups()) is not None:
        # An item that the user has may be shown again, but not its other variants.
        own = seen[allowed[seen]]
        _bar(allowed, groups, groups[seen])
        allowed[own if scored.of_items else _one_of_each_product(live, taste, own)] = True
        _bar(allowed, groups, groups[[*earlier, *scored.subjects, *taste.recent]])
    return allowed


def _one_of_each_product(live: LiveModel, taste: Taste, own: Positions) -> Positions:
    """Someone who looked at one size and bought another is shown the one that they bought."""
    is_placed = own < len(live.products.items)
    theirs = taste.only(own[is_placed])
    return np.append(theirs.items[live.products.own_variants(theirs)], own[~is_placed])


def _page(
    live: LiveModel,
    request: ListRequest,
    placement: Placement,
    visitor: Visitor,
    taste: Taste,
    shown_before: int,
    scored: Scored,
    allowed: Mask,
) -> tuple[list[Pick], bool]:
    """Applies the rules to the scores, and takes the best. It changes `allowed`."""
    rules, n = placement.rules, request.n
    pins = scenarios.pins(live, rules, allowed, shown_before) if rules.pins else {}
    totals = _totals(live, scored)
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
    caps = scenarios.caps(live, rules) if rules.caps else []
    if scored.among is None:
        groups, order = live.groups(), _variant_order(live)
    else:
        groups, order = None, scored.among
    chosen, has_more = _choose(totals, n - len(on_page), groups, caps, order, on_page)
    labels = dict.fromkeys(disliked.tolist(), FALLBACK) | dict.fromkeys(lifted, BOOSTED)
    sources = _sources(live, scored, np.array(list(chosen), np.intp))
    picks = [
        Pick(item, value, labels.get(item, source))
        for (item, value), source in zip(chosen.items(), sources, strict=True)
    ]
    for place in sorted(pinned):
        if place < n or (not has_more and len(picks) < n):
            picks.insert(place, pinned.pop(place))
    return picks, has_more or bool(pinned)


def _totals(live: LiveModel, scored: Scored) -> Floats:
    """Each item's score. Nothing speaks for one that has no product yet."""
    if scored.of_items:
        return total(scored.scores, len(live.items))
    totals = live.products.for_items(total(scored.scores, len(live.products)))
    if unplaced := len(live.items) - len(totals):
        return np.pad(totals, (0, unplaced), constant_values=totals.min(initial=0))
    return totals


def _sources(live: LiveModel, scored: Scored, items: Positions) -> list[str]:
    if scored.of_items:
        return main_sources(scored.scores, items)
    placed = items[items < len(live.products.items)]
    found = main_sources(scored.scores, live.products.of_item[placed])
    by_item = dict(zip(placed.tolist(), found, strict=True))
    return [by_item.get(item, FALLBACK) for item in items.tolist()]


def _variant_order(live: LiveModel) -> Positions | None:
    order = live.variant_order
    if order is None or len(order) == len(live.items):
        return order
    return np.append(order, np.arange(len(order), len(live.items)))


def _bar(allowed: Mask, codes: Integers, barred: Integers) -> None:
    if barred.any():
        allowed &= ~np.isin(codes, barred[barred > 0], kind="table")


def _choose(
    totals: Floats,
    n: int,
    groups: Integers | None,
    caps: Sequence[Cap],
    order: Positions | None,
    pinned: list[int],
) -> tuple[dict[int, float], bool]:
    """The best `n` items beside those `pinned`, and whether another page would have any.

    They fit under the caps, and no two share one of the `groups`. `order` settles ties, and an
    item that it lacks is left out.
    """
    if order is not None:
        totals = totals[order]
    limits = [*caps] if groups is None else [(groups, 1), *caps]
    counts = [Counter(codes[pinned].tolist()) for codes, _ in limits]
    chosen: dict[int, float] = {}
    wanted, was_capped = (n + 1) * (16 if limits else 1), False
    while True:
        found = top(totals, wanted)
        items = found if order is None else order[found]
        ranked = zip(items.tolist(), totals[found].tolist(), strict=True)
        if not limits:
            return dict(list(ranked)[:n]), len(found) > n
        for item, value in ranked:
            own = [int(codes[item]) for codes, _ in limits]
            if groups is not None and own[0] and counts[0][own[0]]:
                continue
            if len(chosen) == n:
                return chosen, True
            room = zip(own, counts, limits, strict=True)
            if any(code and count[code] >= most for code, count, (_, most) in room):
                was_capped = True
                continue
            chosen[item] = value
            for code, count in zip(own, counts, strict=True):
                count[code] += 1
        if len(found) < wanted:
            return chosen, was_capped
        totals[found] = -np.inf
        # Once a cap has kept an item back there is another page, so the others can be skipped.
        for (codes, most), count in zip(limits, counts, strict=True):
            if was_capped or codes is groups:
                full = [code for code, items in count.items() if code and items >= most]
                totals[np.isin(codes if order is None else codes[order], full)] = -np.inf
