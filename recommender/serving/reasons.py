"""Why each item is in a list, in words that the data bears out."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ppsr.arrays import Positions
from ppsr.feedback import Taste
from ppsr.ranking import blends, timing
from ppsr.ranking.scores import FALLBACK, Pick
from recommender.serving import answers, picking, routes
from recommender.serving.live_model import LiveModel
from recommender.serving.requests import Scored
from recommender.serving.scenarios import BOOSTED, PINNED
from recommender.sources import Loaded, Reason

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
    blends.COLLABORATIVE: "Liked by people who liked “{}”",
    blends.CLUSTER: "Similar to “{}”",
    timing.RELATED: "Chosen by people who chose “{}”",
    timing.TOGETHER: "Often chosen together with “{}”",
    timing.NEXT: "Often chosen after “{}”",
}
# For a list that is about items, and not about a user.
_SUBJECT_REASONS = {
    blends.CLUSTER: "Similar to what you are looking at",
    timing.TOGETHER: _PLAIN_REASONS[timing.TOGETHER],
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
    if source not in _NAMING_REASONS:
        return [Reason(_PLAIN_REASONS[source])] * len(items)
    if scored.subjects:
        subjects = routes.main_subjects(live, scored.subjects, items).tolist()
        return [Reason(_SUBJECT_REASONS[source], subject) for subject in subjects]
    products = live.products
    causes = live.model.because(picking.model_input(live, taste), products.of_item[items], source)
    own = taste.items if products.are_items else taste.items[products.own_variants(taste)]
    # The reason names the variant that the user knows.
    named = own[products.of_item[own].searchsorted(causes[causes >= 0])]
    by_product = dict(zip(causes[causes >= 0].tolist(), named.tolist(), strict=True))
    return [Reason(_PLAIN_REASONS[source], by_product.get(cause)) for cause in causes.tolist()]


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
    naming = _NAMING_REASONS.get(source, _NAMING_REASONS[blends.COLLABORATIVE])
    return naming.format(cause[1][:LONGEST_TITLE]) if cause and cause[1] else reason.text
