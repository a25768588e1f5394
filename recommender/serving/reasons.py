"""Why an item is in a list, in words. A reason may name an item, and never a person."""

from ppsr.ranking import picks
from recommender import sources

_PLAIN = {
    picks.SOCIAL: "Liked by people like you on your linked social network",
    picks.COLLABORATIVE: "Liked by people whose taste is like yours",
    picks.CLUSTER: "Similar to items that you were interested in",
    picks.POPULAR: "Popular with other users",
    picks.TRENDING: "Getting a lot of interest lately",
    picks.FALLBACK: "More from the catalogue",
}
_NAMING = {picks.CLUSTER: "Similar to “{}”", picks.COLLABORATIVE: "Liked by people who liked “{}”"}

LONGEST_TITLE = 200


def explain(source: str, because_of: str | None) -> str:
    """`because_of` is the title of the item that led to this one, if it has one to show."""
    if because_of and source in _NAMING:
        return _NAMING[source].format(because_of[:LONGEST_TITLE])
    return _PLAIN.get(source) or sources.registered[source].reason
