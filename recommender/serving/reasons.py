"""Why each item is in a list, in words that the data bears out."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ppsr.arrays import Positions
from ppsr.feedback import Taste
from ppsr.item_models import distinct
from ppsr.ranking.model import SOURCES
from ppsr.ranking.pipeline import FALLBACK
from ppsr.ranking.sources.base import Source
from ppsr.ranking.sources.cluster import CLUSTER
from ppsr.ranking.sources.together import TOGETHER
from recommender.serving import answers, newest, routes
from recommender.serving.live_model import TRENDING, LiveModel
from recommender.serving.requests import Pick, Scored
from recommender.serving.scenarios import BOOSTED, PINNED
from recommender.sources import Loaded, Reason

LONGEST_TITLE = 200

# Each source has its own. A reason may name an item, and never a person.
_OTHER_REASONS = {
    TRENDING: "Getting a lot of interest lately",
    FALLBACK: "More from the catalogue",
    PINNED: "Pinned here by one of our rules",
    BOOSTED: "Promoted by one of our rules",
}
# For a list that is about items, and not about a user.
_SUBJECT_REASONS = {
    CLUSTER: "Similar to what you are looking at",
    TOGETHER: "Chosen together with what you are looking at",
}


def of_picks(live: LiveModel, scored: Scored, taste: Taste, picks: list[Pick]) -> list[Reason]:
    """The taste is in items, and so is each reason's cause."""
    taste, by_source = taste.within(len(live.products.items)), defaultdict(list)
    for pick in picks:
        by_source[pick.source].append(pick.item)
    reasons: dict[int, Reason] = {}
    for source, items in by_source.items():
        found = _of_source(live, scored, taste, source, np.array(items))
        reasons |= dict(zip(items, found, strict=True))
    return [reasons[pick.item] for pick in picks]


def _of_source(
    live: LiveModel, scored: Scored, taste: Taste, source: str, items: Positions
) -> list[Reason]:
    for extension in live.extensions:
        if source in extension.sources:
            variants = _best_variants(live, extension, source, taste, items)
            return [extension.reason(source, taste, variant) for variant in variants]
    if scored.subjects and source in _SUBJECT_REASONS:
        subjects = routes.main_subjects(live, scored.subjects, items).tolist()
        return [Reason(_SUBJECT_REASONS[source], subject) for subject in subjects]
    if source == newest.NEWEST:
        return [Reason(text) for text in newest.reasons(live, items)]
    text = _OTHER_REASONS.get(source) or SOURCES[source].reason
    fitted = next((each for each in live.model.sources if each.name == source), None)
    if not (fitted and scored.context and len(taste.items)):
        return [Reason(text)] * len(items)
    products = live.products
    # Several variants of one product may be in a `rerank`.
    own_products = products.of_item[items]
    listed = distinct(own_products)
    causes = fitted.causes(scored.context, listed)[listed.searchsorted(own_products)]
    # The reason names the variant that the user knows.
    own = taste.items if products.are_items else taste.items[products.own_variants(taste)]
    named = own[products.of_item[own].searchsorted(causes)].tolist()
    return [
        Reason(text, item if cause >= 0 else None)
        for item, cause in zip(named, causes, strict=True)
    ]


def _best_variants(
    live: LiveModel, extension: Loaded, source: str, taste: Taste, items: Positions
) -> list[int]:
    """For each item, the variant that earned its product the score of that source."""
    if live.products.are_items:
        return list(items.tolist())
    scores, of_item = extension.sources[source].scorer(taste), live.products.of_item
    (variants,) = np.isin(of_item, of_item[items]).nonzero()
    variants = variants[scores[variants].argsort()]
    best = dict(zip(of_item[variants].tolist(), variants.tolist(), strict=True))
    return [best[product] for product in of_item[items].tolist()]


def causes(live: LiveModel, reasons: Sequence[Reason]) -> list[int]:
    """For each reason, the primary key of the item that it names, or 0."""
    return [0 if each.cause is None else live.items.pks.item(each.cause) for each in reasons]


def worded(source: str, reason: Reason, cause: answers.Name | None) -> str:
    """It names its cause if that has a title and is not hidden."""
    naming = SOURCES.get(source, Source).reason_with_cause
    return naming.format(cause[1][:LONGEST_TITLE]) if cause and cause[1] else reason.text
