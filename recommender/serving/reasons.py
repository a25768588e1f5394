"""Why an item is in a list, in words. A reason may name an item, and never a person."""

from ppsr.ranking import picks
from recommender.sources import Reason

_PLAIN = {
    picks.SOCIAL: "Liked by people like you on your linked social network",
    picks.COLLABORATIVE: "Liked by people whose taste is like yours",
    picks.CLUSTER: "Similar to items that you were interested in",
    picks.POPULAR: "Popular with other users",
    picks.TRENDING: "Getting a lot of interest lately",
    picks.FALLBACK: "More from the catalogue",
}
_NAMING = {picks.CLUSTER: "Similar to “{}”"}
_LIKED = "Liked by people who liked “{}”"

LONGEST_TITLE = 200


def built_in(source: str, cause: int | None) -> Reason:
    return Reason(_PLAIN[source], cause)


def explain(source: str, reason: Reason, title: str | None) -> str:
    """`title` is that of the item which led to this one, if it has one to show."""
    return _NAMING.get(source, _LIKED).format(title[:LONGEST_TITLE]) if title else reason.text
