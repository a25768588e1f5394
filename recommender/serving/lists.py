"""From a request to one page of items with titles and reasons, and its entry in the answer log."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
from django.db import DatabaseError

from ppsr.arrays import Mask
from ppsr.feedback import Taste
from ppsr_party import batching
from recommender.scenarios.rules import NO_RULES, Rules
from recommender.serving import answers, picking, reasons, routes, scenarios, upkeep, visitors
from recommender.serving.live_model import LiveModel
from recommender.serving.picking import Picker
from recommender.serving.requests import Entry, ListRequest, Pick
from recommender.serving.scenarios import Placement
from recommender.serving.visitors import Visitor
from recommender.sources import Offer

logger = logging.getLogger(__name__)

_NO_ITEMS = np.zeros(0, np.intp)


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
    # What it was made from, for `explanations`.
    picker: Picker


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
    if request.route == "similar-items" and len(live.products.items) < len(live.items):
        live = _with_subject_placed(live, request)
    answer_id = answers.new_id() if is_shown else None
    while True:
        taste = visitor.taste(live.items, wants_seen=_wants_seen(request, rules))
        scored, earlier = (
            routes.score(live, request, rules, taste),
            live.items.known_positions(shown),
        )
        picker = Picker(live, request, placement, visitor, taste, scored, earlier)
        picks, has_more = picker.pick(picking.eligible(live, request, rules))
        why = reasons.of_picks(live, scored, taste, picks)
        pks = live.items.pks[[pick.item for pick in picks]].tolist()
        causes = reasons.causes(live, why)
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
    for pick, pk, reason, cause in zip(picks, pks, why, causes, strict=True):
        item_id, title, stored = names[pk]
        worded = reasons.worded(pick.source, reason, names.get(cause))
        fields = _chosen(json.loads(stored), request.fields) if stored else {}
        entries.append(Entry(pk, item_id, title, round(pick.score, 6), pick.source, worded, fields))

    wants_offers = request.elsewhere and not placement.is_holdout
    offers = _elsewhere(live, taste, request.elsewhere) if wants_offers else []
    has_more = has_more and len(shown) + len(entries) < answers.DEEPEST
    return Page(entries, has_more, visitor, placement.variant, offers, answer_id, picker)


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
        scored = routes.score(live, request, rules, taste)
        picker = Picker(live, request, placement, visitor, taste, scored, _NO_ITEMS)
        yield picker.pick(passing[placement.variant])[0]


def _with_subject_placed(live: LiveModel, request: ListRequest) -> LiveModel:
    (subject,) = routes.subjects_of(live, request)
    if subject < len(live.products.items):
        return live
    return batching.aside(lambda: upkeep.with_placed(live, subject))


def _placement(request: ListRequest, user_id: str | None, draft: Rules | None) -> Placement:
    if request.scenario:
        return scenarios.look_up(request.scenario, user_id)
    return Placement(None, draft or NO_RULES)


def _wants_seen(request: ListRequest, rules: Rules) -> bool:
    return request.include_seen or rules.seen_types is not None


def _elsewhere(live: LiveModel, taste: Taste, n: int) -> list[tuple[Offer, str]]:
    taste = taste.within(len(live.products.items))
    offers = [offer for each in live.extensions for offer in each.elsewhere(taste, n)][:n]
    causes = reasons.causes(live, [offer.reason for offer in offers])
    names = answers.visible_names(causes)
    return [
        (offer, reasons.worded(offer.source, offer.reason, names.get(cause)))
        for offer, cause in zip(offers, causes, strict=True)
    ]


def _chosen(values: dict[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    return {name: values.get(name) for name in fields}
