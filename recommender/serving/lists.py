"""From a request to one page of items with titles and reasons, and its entry in the answer log."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from django.db import DatabaseError

from ppsr.arrays import Mask
from ppsr.feedback import Taste
from ppsr.ranking import blends, timing
from ppsr.ranking.scores import FALLBACK, Pick
from ppsr_party import batching
from recommender.scenarios.rules import NO_RULES, Rules
from recommender.serving import answers, picking, routes, scenarios, upkeep, visitors
from recommender.serving.live_model import LiveModel
from recommender.serving.requests import Entry, ListRequest, Scored
from recommender.serving.scenarios import BOOSTED, PINNED, Placement
from recommender.serving.visitors import Visitor
from recommender.sources import Offer, Reason

logger = logging.getLogger(__name__)

LONGEST_TITLE = 200

# A reason may name an item, and never a person.
_PLAIN_REASONS = {
    blends.SOCIAL: "Liked by people like you on your linked social network",
    blends.COLLABORATIVE: "Liked by people whose taste is like yours",
    blends.CLUSTER: "Similar to items that you were interested in",
    timing.REPEAT: "You have shown interest in this before",
    timing.RELATED: "Chosen by people who chose what you did",
    timing.TOGETHER: "Often chosen together with what you are looking at",
    timing.NEXT: "Often chosen after what you chose last",
    blends.POPULAR: "Popular with other users",
    blends.TRENDING: "Getting a lot of interest lately",
    FALLBACK: "More from the catalogue",
    PINNED: "Pinned here by one of our rules",
    BOOSTED: "Promoted by one of our rules",
}
_NAMING_REASONS = {
    blends.CLUSTER: "Similar to “{}”",
    timing.RELATED: "Chosen by people who chose “{}”",
    timing.TOGETHER: "Often chosen together with “{}”",
    timing.NEXT: "Often chosen after “{}”",
}
_NAMING_REASON = "Liked by people who liked “{}”"

_NO_ITEMS = np.zeros(0, np.intp)


class Workings(NamedTuple):
    """What a page was made from, for `explanations`."""

    live: LiveModel
    placement: Placement
    taste: Taste
    scored: Scored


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
    workings: Workings


def serve(
    request: ListRequest,
    *,
    is_shown: bool,
    draft: Rules | None = None,
    live: LiveModel | None = None,
) -> Page:
    """The best items apart from those on earlier pages. Raises BadRequest.

    Only a page that `is_shown` is logged, enters its user in an experiment and starts an exchange.
    Any other waits for a model that is being loaded, so that the console shows what is live.
    A `draft` takes the place of a stored scenario. Each page is scored afresh, so paging neither
    skips nor repeats, whatever arrives in between.
    """
    visitor = visitors.identify(
        request.user_id, request.recent, request.feature, start_exchange=is_shown
    )
    make_page = partial(_page, request, visitor, is_shown, draft, live)
    if len(visitor.events) > visitors.LONG_HISTORY:
        return batching.aside(make_page, threads=visitors.LONG_HISTORY_THREAD)
    return make_page()


def _page(
    request: ListRequest,
    visitor: Visitor,
    is_shown: bool,
    draft: Rules | None,
    live: LiveModel | None,
) -> Page:
    shown = answers.shown_before(request, visitor.user_pk)
    placement = _placement(request, request.user_id, draft)
    rules, live = placement.rules, live or upkeep.current(visitor.revision, placed=not is_shown)
    answer_id = answers.new_id() if is_shown else None
    while True:
        taste = visitor.taste(live.items, wants_seen=_wants_seen(request, rules))
        steered = picking.steered(live, _under(rules, taste))
        scored = picking.score(live, request, rules, steered)
        earlier, passing = live.items.known_positions(shown), picking.eligible(live, request, rules)
        picks, has_more = picking.pick(
            live, request, placement, visitor, taste, scored, earlier, passing
        )
        reasons = _reasons(live, scored, steered, picks)
        pks = live.items.pks[[pick.item for pick in picks]].tolist()
        causes = _causes(live, reasons)
        logged = None
        if answer_id:
            logged = answers.entry(answer_id, request, placement, visitor, picks, pks, shown)
        try:
            names = answers.visible_names(pks + causes, bool(request.fields), logged)
        except DatabaseError as error:
            # Its disk may be full. Without the entry there can be no next page.
            names, has_more = answers.visible_names(pks + causes, bool(request.fields)), False
            logger.warning("A list was served without its entry in the answer log: %s", error)
        if all(pk in names for pk in pks):
            break
        live = upkeep.without_deleted(live)
    entries = []
    for pick, pk, reason, cause in zip(picks, pks, reasons, causes, strict=True):
        (item_id, title, stored), worded = names[pk], _worded(pick.source, reason, names.get(cause))
        fields = _chosen(json.loads(stored), request.fields) if stored else {}
        entries.append(Entry(pk, item_id, title, round(pick.score, 6), pick.source, worded, fields))

    wants_offers = request.elsewhere and not placement.is_holdout
    offers = _elsewhere(live, taste, request.elsewhere) if wants_offers else []
    has_more = has_more and len(shown) + len(entries) < answers.DEEPEST
    workings = Workings(live, placement, taste, scored)
    return Page(entries, has_more, visitor, placement.variant, offers, answer_id, workings)


def first_pages(
    request: ListRequest, user_ids: Sequence[str]
) -> list[tuple[Visitor, list[tuple[str, float, str]]]]:
    """The id, score and source of the items that `serve` would give each of these users."""
    live, found = upkeep.current(), visitors.identify_all(user_ids)
    while True:
        pages = list(_first_picks(live, request, user_ids, found))
        items = list({pick.item for picks in pages for pick in picks})
        pks = dict(zip(items, live.items.pks[items].tolist(), strict=True))
        if len(names := answers.visible_names(list(pks.values()))) == len(items):
            break
        live = upkeep.without_deleted(live)
    return [
        (visitor, [(names[pks[each.item]][0], round(each.score, 6), each.source) for each in picks])
        for visitor, picks in zip(found, pages, strict=True)
    ]


def _first_picks(
    live: LiveModel, request: ListRequest, user_ids: Sequence[str], found: Sequence[Visitor]
) -> Iterator[list[Pick]]:
    passing: dict[str | None, Mask] = {}
    for user_id, visitor, taste in zip(
        user_ids, found, visitors.tastes(found, live.items, wants_seen=False), strict=True
    ):
        placement = _placement(request, user_id, None)
        rules = placement.rules
        if placement.variant not in passing:
            passing[placement.variant] = picking.eligible(live, request, rules)
        taste = replace(taste, wants_seen=True) if _wants_seen(request, rules) else taste
        scored = picking.score(live, request, rules, picking.steered(live, _under(rules, taste)))
        picks, _ = picking.pick(
            live, request, placement, visitor, taste, scored, _NO_ITEMS, passing[placement.variant]
        )
        yield picks


def _placement(request: ListRequest, user_id: str | None, draft: Rules | None) -> Placement:
    if request.scenario:
        return scenarios.look_up(request.scenario, user_id)
    return Placement(None, draft or NO_RULES)


def _wants_seen(request: ListRequest, rules: Rules) -> bool:
    return request.include_seen or rules.seen_types is not None


def _under(rules: Rules, taste: Taste) -> Taste:
    return replace(taste, social=_NO_ITEMS) if blends.SOCIAL in rules.without_sources else taste


def _elsewhere(live: LiveModel, taste: Taste, n: int) -> list[tuple[Offer, str]]:
    taste = taste.within(live.model.size)
    offers = [offer for each in live.extensions for offer in each.elsewhere(taste, n)][:n]
    names = answers.visible_names(causes := _causes(live, [offer.reason for offer in offers]))
    return [
        (offer, _worded(offer.source, offer.reason, names.get(cause)))
        for offer, cause in zip(offers, causes, strict=True)
    ]


def _reasons(live: LiveModel, scored: Scored, taste: Taste, picks: list[Pick]) -> list[Reason]:
    by_source = defaultdict(list)
    for pick in picks:
        by_source[pick.source].append(pick.item)
    reasons: dict[int, Reason] = {}
    for source, items in by_source.items():
        if extension := next((each for each in live.extensions if source in each.sources), None):
            reasons |= {item: extension.reason(source, taste, item) for item in items}
            continue
        if scored.subjects and source in _NAMING_REASONS:
            causes = routes.main_subjects(live, scored.subjects, np.array(items))
        else:
            causes = live.model.because(taste, np.array(items), source)
        for item, cause in zip(items, causes.tolist(), strict=True):
            reasons[item] = Reason(_PLAIN_REASONS[source], cause if cause >= 0 else None)
    return [reasons[pick.item] for pick in picks]


def _causes(live: LiveModel, reasons: Sequence[Reason]) -> list[int]:
    """For each reason, the primary key of the item that it names, or 0."""
    return [0 if each.cause is None else live.items.pks.item(each.cause) for each in reasons]


def _chosen(values: dict[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    return {name: values.get(name) for name in fields}


def _worded(source: str, reason: Reason, cause: answers.Name | None) -> str:
    naming = _NAMING_REASONS.get(source, _NAMING_REASON)
    return naming.format(cause[1][:LONGEST_TITLE]) if cause and cause[1] else reason.text
