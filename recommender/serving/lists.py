"""From a request to one page of items with titles and reasons, and its entry in the answer log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from uuid import UUID, uuid4

from ppsr.arrays import Mask, Positions
from ppsr.feedback import Taste
from ppsr.ranking import model, timing
from ppsr.ranking.model import Pick, Scores, best
from ppsr_party.records import revisions
from recommender.models import Answer, User
from recommender.serving import live_model, tallies
from recommender.serving.conditions import Condition, matching
from recommender.serving.live_model import LiveModel
from recommender.serving.visitors import fetch, item_pks
from recommender.sources import Offer, Reason
from recommender.tables import CATALOGUE, PEOPLE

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
}
_NAMING_REASONS = {
    model.CLUSTER: "Similar to “{}”",
    timing.RELATED: "Chosen by people who chose “{}”",
    timing.TOGETHER: "Often chosen together with “{}”",
    timing.NEXT: "Often chosen after “{}”",
}
_NAMING_REASON = "Liked by people who liked “{}”"

_NAMES = """
    SELECT id, external_id, title FROM recommender_item WHERE id = ANY(%s::bigint[]) AND NOT hidden
"""
# The commit does not wait for the disk: a crash may cost the last moment's cursors, and no data.
# The user is looked up again, because they may have been deleted since the request began.
_LOG = """
    INSERT INTO recommender_answer (id, route, user_id, items, sources, earlier_items)
    SELECT %s, %s, (SELECT id FROM recommender_user WHERE id = %s FOR KEY SHARE),
        %s::bigint[], %s::varchar[], %s::bigint[]
    FROM set_config('synchronous_commit', 'off', true) RETURNING id
"""


class UnknownItem(LookupError):
    pass


class UnknownCursor(LookupError):
    pass


@dataclass(frozen=True)
class ListRequest:
    """A route's name and its parameters, which `recommender.api.parameters` describes."""

    route: str = "recommendations"
    n: int = 10
    user_id: str | None = None
    recent: Sequence[str] = ()
    feature: Sequence[tuple[str, str]] = ()
    category: Sequence[str] = ()
    attribute: Sequence[Condition] = ()
    exclude: Sequence[str] = ()
    include_seen: bool = False
    cursor: UUID | None = None
    elsewhere: int = 0
    item_id: str = ""
    item_ids: Sequence[str] = ()
    days: int | None = None
    # Ranks by this source alone. Only the console and `ppsr recommend` offer it.
    source: str | None = None


@dataclass(frozen=True)
class Entry:
    pk: int
    item_id: str
    title: str
    score: float
    source: str
    reason: str


@dataclass(frozen=True)
class _Scored:
    scores: Scores
    # Whether items that nothing speaks for may fill the list.
    fill: bool = True
    # Limits the list to these items. Their order settles ties.
    among: Positions | None = None
    # The item that the list is about, if it is about one.
    subject: int | None = None


def page(
    live: LiveModel, request: ListRequest, taste: Taste, shown: Sequence[int] = ()
) -> tuple[list[Entry], bool]:
    """The best items apart from those `shown` on earlier pages, and whether there are more.

    Each page is scored afresh, so paging neither skips nor repeats, whatever arrives in between.
    """
    scored, allowed, n = _score(live, request, taste), _allowed(live, request, taste), request.n
    allowed[live.items.known_positions(shown)] = False
    if scored.subject is not None:
        allowed[scored.subject] = False
    while True:
        picks = _best(scored, taste, allowed, n + 1)
        reasons = [_reason(live, scored, taste, pick) for pick in picks[:n]]
        pks = live.items.pks[[pick.item for pick in picks]].tolist()
        names = _visible_names(pks + _causes(live, reasons))
        if all(pk in names for pk in pks):
            break
        allowed &= live_model.without_deleted(live).visible
    entries = []
    for pick, pk, reason in zip(picks, pks, reasons, strict=False):
        worded = _worded(live, pick.source, reason, names)
        entries.append(Entry(pk, *names[pk], round(pick.score, 6), pick.source, worded))
    return entries, len(picks) > n and len(shown) + n < DEEPEST


def elsewhere(live: LiveModel, taste: Taste, n: int) -> list[tuple[Offer, str]]:
    """Other services' items, each with its reason in words."""
    offers = [offer for each in live.extensions for offer in each.elsewhere(taste, n)][:n]
    names = _visible_names(_causes(live, [offer.reason for offer in offers]))
    return [(offer, _worded(live, offer.source, offer.reason, names)) for offer in offers]


def shown_before(request: ListRequest, user: User | None) -> list[int]:
    """The items on the pages up to the cursor, which is the id of the last page's answer."""
    if request.cursor is None:
        return []
    previous = Answer.objects.filter(pk=request.cursor, route=request.route).first()
    # A visitor who was unknown on one page has become a user by giving feedback on it.
    if previous is None or previous.user_id not in (None, user and user.pk):
        raise UnknownCursor
    if len(shown := previous.earlier_items + previous.items) >= DEEPEST:
        raise UnknownCursor
    return list(shown)


def log_answer(route: str, user: User | None, entries: list[Entry], shown: list[int]) -> UUID:
    pks, sources = [entry.pk for entry in entries], [entry.source for entry in entries]
    fetch(_LOG, answer_id := uuid4(), route, user and user.pk, pks, sources, shown)
    return answer_id


def _score(live: LiveModel, request: ListRequest, taste: Taste) -> _Scored:
    if request.route == "similar-items":
        found = live.items.known_positions(item_pks([request.item_id]))
        if not len(found):
            raise UnknownItem(request.item_id)
        return _Scored(live.model.similar(found[0]), fill=False, subject=found[0])
    if request.route in ("popular-items", "trending-items"):
        totals = tallies.over(request.days).totals(live.items, revisions.current()[PEOPLE])
        return _Scored(
            {model.TRENDING if request.days else model.POPULAR: totals}, not request.days
        )
    scores = live.model.scores(taste, only=request.source, further=live.further)
    if request.route == "rerank":
        return _Scored(scores, among=live.items.known_positions(item_pks(request.item_ids)))
    return _Scored(scores, fill=request.source is None)


def _allowed(live: LiveModel, request: ListRequest, taste: Taste) -> Mask:
    mask = live.visible.copy()
    if request.category or request.attribute:
        pks = matching(tuple(request.category), tuple(request.attribute), live.revision[CATALOGUE])
        mask &= live.items.mask(pks)
    mask[live.items.known_positions(item_pks(request.exclude))] = False
    if not request.include_seen:
        mask[taste.items] = False
    return mask


def _best(scored: _Scored, taste: Taste, allowed: Mask, n: int) -> list[Pick]:
    scores = scored.scores
    if len(disliked := taste.items[(taste.strengths < 0) & allowed[taste.items]]):
        # Where seen items are shown, those that the user is against come last.
        scores = {source: added.copy() for source, added in scores.items()}
        for added in scores.values():
            added[disliked] = min(added.min(), 0) - 1
    if (among := scored.among) is None:
        return best(scores, allowed, n, fill=scored.fill)
    picks = best({source: added[among] for source, added in scores.items()}, allowed[among], n)
    return [replace(pick, item=int(among[pick.item])) for pick in picks]


def _reason(live: LiveModel, scored: _Scored, taste: Taste, pick: Pick) -> Reason:
    for extension in live.extensions:
        if pick.source in extension.sources:
            return extension.reason(pick.source, taste, pick.item)
    cause = scored.subject
    if cause is None:
        cause = live.model.because(taste, pick.item, pick.source)
    return Reason(_PLAIN_REASONS[pick.source], cause)


def _causes(live: LiveModel, reasons: Sequence[Reason]) -> list[int]:
    """The primary keys of the items that these reasons name."""
    return [int(live.items.pks[reason.cause]) for reason in reasons if reason.cause is not None]


def _visible_names(pks: list[int]) -> dict[int, tuple[str, str]]:
    """The id and title of each of those items, unless it is hidden or gone."""
    return {pk: (item_id, title) for pk, item_id, title in fetch(_NAMES, pks)}


def _worded(
    live: LiveModel, source: str, reason: Reason, names: Mapping[int, tuple[str, str]]
) -> str:
    title = next((names[pk][1] for pk in _causes(live, [reason]) if pk in names), "")
    naming = _NAMING_REASONS.get(source, _NAMING_REASON)
    return naming.format(title[:LONGEST_TITLE]) if title else reason.text
