"""From a request to one page of items with titles and reasons, and its entry in the answer log."""

import json
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.feedback import Taste
from ppsr.ranking import model, timing
from ppsr.ranking.model import Pick, main_source, top, total
from recommender.models import Answer, User
from recommender.scenarios.rules import NO_RULES, Rules
from recommender.serving import live_model, routes, scenarios, visitors
from recommender.serving.conditions import matching
from recommender.serving.live_model import LiveModel
from recommender.serving.requests import BadRequest, Entry, ListRequest, Scored
from recommender.serving.scenarios import BOOSTED, BURIAL, PINNED, Placement
from recommender.serving.visitors import Visitor, fetch, item_pks
from recommender.sources import Offer, Reason

# Paging ends once this many items have been shown.
DEEPEST = 5000
LONGEST_TITLE = 200

# A reason may name an item, and never a person.
_PLAIN_REASONS = {
    model.SOCIAL: "Liked by people like you on your linked social network",
    model.COLLABORATIVE: "Liked by people whose taste is like yours",
    model.CLUSTER: "Similar to items that you were interested in",
    timing.REPEAT: "You have shown interest in this before",
    timing.RELATED: "Chosen by people who chose what you did",
    timing.TOGETHER: "Often chosen together with what you are looking at",
    timing.NEXT: "Often chosen after what you chose last",
    model.POPULAR: "Popular with other users",
    model.TRENDING: "Getting a lot of interest lately",
    model.FALLBACK: "More from the catalogue",
    PINNED: "Pinned here by one of our rules",
    BOOSTED: "Promoted by one of our rules",
}
_NAMING_REASONS = {
    model.CLUSTER: "Similar to “{}”",
    timing.RELATED: "Chosen by people who chose “{}”",
    timing.TOGETHER: "Often chosen together with “{}”",
    timing.NEXT: "Often chosen after “{}”",
}
_NAMING_REASON = "Liked by people who liked “{}”"

_NAMES = """
    SELECT id, external_id, title, CASE WHEN %s THEN (attributes || texts || jsonb_build_object(
        'description', description, 'categories', categories, 'tags', tags, 'group_id', group_id,
        'shared_id', shared_id
    ))::text END FROM recommender_item WHERE id = ANY(%s::bigint[]) AND NOT hidden
"""
# The commit does not wait for the disk: a crash may cost the last moment's cursors, and no data.
# The user is looked up again, because they may have been deleted since the request began.
_LOG = """
    INSERT INTO recommender_answer (
        id, route, user_id, items, sources, earlier_items, scenario_id, assignment_id
    )
    SELECT %s, %s, (SELECT id FROM recommender_user WHERE id = %s FOR KEY SHARE),
        %s::bigint[], %s::varchar[], %s::bigint[], %s, %s
    FROM set_config('synchronous_commit', 'off', true) RETURNING id
"""
# Each item's code, where 0 means none, and the most items with one code that a page may hold.
Cap = tuple[Integers, int]


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    has_more: bool
    visitor: Visitor
    variant: str | None
    # Other services' items, each with its reason in words.
    elsewhere: list[tuple[Offer, str]]
    # None for a page that was only looked at.
    answer_id: UUID | None


def serve(request: ListRequest, *, is_shown: bool, draft: Rules | None = None) -> Page:
    """The best items apart from those on earlier pages. Raises BadRequest.

    Only a page that `is_shown` is logged, enters its user in an experiment and starts an exchange.
    A `draft` takes the place of a stored scenario. Each page is scored afresh, so paging neither
    skips nor repeats, whatever arrives in between.
    """
    live = live_model.current()
    visitor = visitors.identify(
        request.user_id, request.recent, request.feature, start_exchange=is_shown
    )
    shown = _shown_before(request, visitor.user)
    placement = Placement(None, draft or NO_RULES)
    if request.scenario:
        placement = scenarios.look_up(request.scenario, request.user_id, visitor.user)
    rules = placement.rules
    if model.SOCIAL in rules.without_sources:
        visitor = replace(visitor, social_list=())
    wants_seen = request.include_seen or rules.seen_types is not None
    taste = visitor.taste(live.items, wants_seen=wants_seen)
    steered = timing.in_visit(taste, time.time()) if live.model.timing else taste
    scored = _score(live, request, rules, steered)

    earlier = live.items.known_positions(shown)
    while True:
        picks, has_more = _pick(live, request, placement, visitor, taste, scored, earlier)
        reasons = [_reason(live, scored, steered, pick) for pick in picks]
        pks = live.items.pks[[pick.item for pick in picks]].tolist()
        names = _visible_names(pks + _causes(live, reasons), request.fields)
        if all(pk in names for pk in pks):
            break
        live = live_model.without_deleted(live)
    entries = []
    for pick, pk, reason in zip(picks, pks, reasons, strict=True):
        (item_id, title, fields), worded = names[pk], _worded(live, pick.source, reason, names)
        entries.append(Entry(pk, item_id, title, round(pick.score, 6), pick.source, worded, fields))

    answer_id = _log(request, placement, visitor.user, entries, shown) if is_shown else None
    offers = _elsewhere(live, taste, request.elsewhere) if request.elsewhere else []
    has_more = has_more and len(shown) + len(entries) < DEEPEST
    return Page(entries, has_more, visitor, placement.variant, offers, answer_id)


def _shown_before(request: ListRequest, user: User | None) -> list[int]:
    """The items on the pages up to the cursor, which is the id of the last page's answer."""
    if request.cursor is None:
        return []
    previous = Answer.objects.filter(pk=request.cursor, route=request.route).first()
    shown = previous.earlier_items + previous.items if previous else []
    # A visitor who was unknown on one page has become a user by giving feedback on it.
    if not previous or previous.user_id not in (None, user and user.pk) or len(shown) >= DEEPEST:
        raise BadRequest("bad_cursor", "That cursor has expired, or is another list's.")
    return list(shown)


def _score(live: LiveModel, request: ListRequest, rules: Rules, taste: Taste) -> Scored:
    if scorer := routes.SCORERS.get(request.route):
        return scorer(live, request, taste)
    only = request.source or rules.source
    scores = live.model.scores(taste, only, live.further, rules.without_sources)
    scored = Scored(scores, fill=not request.source, are_logs=bool(live.model.timing and not only))
    if request.route == "rerank":
        return replace(scored, among=live.items.known_positions(item_pks(request.item_ids)))
    return scored


def _pick(
    live: LiveModel,
    request: ListRequest,
    placement: Placement,
    visitor: Visitor,
    taste: Taste,
    scored: Scored,
    earlier: Positions,
) -> tuple[list[Pick], bool]:
    """One page's items in their order, and whether any are left for another."""
    rules, n = placement.rules, request.n
    seen = taste.items if rules.seen_types is None else scenarios.seen(live, rules, visitor, taste)
    allowed = _allowed(live, request, rules)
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
        allowed &= ~np.isin(groups, np.setdiff1d(groups[seen], 0))
        allowed[own] = True
        in_view = [*earlier, *scored.subjects, *taste.recent]
        allowed &= ~np.isin(groups, np.setdiff1d(groups[in_view], 0))
    pins = scenarios.pins(live, rules, allowed, len(earlier)) if rules.pins else {}
    allowed[list(pins.values())] = False

    totals = total(scored.scores, len(allowed))
    plain = totals.copy() if rules.boosts or rules.rotation or pins else totals
    totals[~allowed if scored.fill else ~allowed | (totals <= 0)] = -np.inf
    # Where seen items are shown, those that the user is against come last.
    disliked = taste.items[taste.strengths < 0]
    totals[disliked] -= 2 * BURIAL
    lifted: set[int] = set()
    if rules.boosts or rules.rotation:
        lifted = scenarios.adjust(totals, live, placement, visitor, n, are_logs=scored.are_logs)

    on_page = {place: item for place, item in pins.items() if place < n}
    chosen, has_more = _choose(totals, n - len(on_page), caps, scored.among, [*on_page.values()])
    picks = []
    for item, score in chosen:
        source = model.FALLBACK if item in disliked else main_source(scored.scores, item)
        picks.append(Pick(item, score, BOOSTED if item in lifted else source))
    for place, item in sorted(pins.items()):
        if place < n or (not has_more and len(picks) < n):
            picks.insert(place, Pick(item, float(plain[item]), PINNED))
    return picks, has_more or sum(pick.source == PINNED for pick in picks) < len(pins)


def _allowed(live: LiveModel, request: ListRequest, rules: Rules) -> Mask:
    mask = live.visible.copy()
    if request.category or request.attribute:
        mask &= matching(live, request.category, request.attribute)
    if rules.category or rules.attribute:
        mask &= scenarios.selected(live, rules)
    mask[live.items.known_positions(item_pks([*request.exclude, *rules.exclude]))] = False
    return mask


def _choose(
    totals: Floats, n: int, caps: Sequence[Cap], among: Positions | None, placed: Sequence[int]
) -> tuple[list[tuple[int, float]], bool]:
    """The best `n` items that fit under the caps beside those `placed`, and if there are more."""
    if among is not None:
        totals = totals[among]
    counts = [Counter(codes[list(placed)].tolist()) for codes, _ in caps]
    chosen: list[tuple[int, float]] = []
    wanted, has_more = (n + 1) * (4 if caps else 1), False
    while True:
        for place in (found := top(totals, wanted)).tolist():
            if len(chosen) == n:
                return chosen, True
            item = place if among is None else int(among[place])
            own = [int(codes[item]) for codes, _ in caps]
            if all(
                not c or count[c] < cap[1] for c, count, cap in zip(own, counts, caps, strict=True)
            ):
                chosen.append((item, float(totals[place])))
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


def _log(
    request: ListRequest,
    placement: Placement,
    user: User | None,
    entries: list[Entry],
    shown: list[int],
) -> UUID:
    user_pk, assignment_pk = user and user.pk, placement.assignment_pk
    if placement.variant and assignment_pk is None:
        user_pk, assignment_pk = scenarios.assign(placement, request.user_id)
    pks, sources = [entry.pk for entry in entries], [entry.source for entry in entries]
    logged = request.route, user_pk, pks, sources, shown, placement.scenario_pk, assignment_pk
    fetch(_LOG, answer_id := uuid4(), *logged)
    return answer_id


def _elsewhere(live: LiveModel, taste: Taste, n: int) -> list[tuple[Offer, str]]:
    offers = [offer for each in live.extensions for offer in each.elsewhere(taste, n)][:n]
    names = _visible_names(_causes(live, [offer.reason for offer in offers]))
    return [(offer, _worded(live, offer.source, offer.reason, names)) for offer in offers]


def _reason(live: LiveModel, scored: Scored, taste: Taste, pick: Pick) -> Reason:
    for extension in live.extensions:
        if pick.source in extension.sources:
            return extension.reason(pick.source, taste, pick.item)
    if scored.subjects and pick.source in _NAMING_REASONS:
        cause: int | None = routes.main_subject(live, scored.subjects, pick.item)
    else:
        cause = live.model.because(taste, pick.item, pick.source)
    return Reason(_PLAIN_REASONS[pick.source], cause)


def _causes(live: LiveModel, reasons: Sequence[Reason]) -> list[int]:
    """The primary keys of the items that these reasons name."""
    return [int(live.items.pks[reason.cause]) for reason in reasons if reason.cause is not None]


Names = Mapping[int, tuple[str, str, dict[str, Any]]]


def _visible_names(pks: list[int], fields: Sequence[str] = ()) -> Names:
    """The id, the title and those fields of each of the items, unless it is hidden or gone."""
    names = {}
    for pk, item_id, title, stored in fetch(_NAMES, bool(fields), pks):
        values = json.loads(stored) if fields else {}
        names[pk] = item_id, title, {name: values.get(name) for name in fields}
    return names


def _worded(live: LiveModel, source: str, reason: Reason, names: Names) -> str:
    title = next((names[pk][1] for pk in _causes(live, [reason]) if pk in names), "")
    naming = _NAMING_REASONS.get(source, _NAMING_REASON)
    return naming.format(title[:LONGEST_TITLE]) if title else reason.text
